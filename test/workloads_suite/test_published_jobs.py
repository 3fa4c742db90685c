"""Jobs that others measured on GPUs. docs/accuracy.md names the sources."""

import json
import shlex

import pytest

from harness import MiB
from hollow_jobs import HERE, attempt, hollow, number_after, python_of, serve, simulate


def published(figure):
    return pytest.approx(figure, rel=0.03)


def test_mistral_7b_with_lora(tmp_path):
    python = python_of("mistral")
    (tmp_path / "texts.jsonl").write_text((json.dumps({"output": "word " * 200}) + "\n") * 700)
    options = shlex.split("""
        --training_data_path texts.jsonl --dataset_text_field output --output_dir out
        --packing True --max_seq_length 4096 --per_device_train_batch_size 4 --max_steps 3
        --torch_dtype bfloat16 --gradient_checkpointing True --use_flash_attn False
        --peft_method lora --r 16 --lora_alpha 16 --lora_dropout 0.1
        --target_modules q_proj k_proj v_proj o_proj
        --save_strategy no --skip_memory_metrics False --report_to none
    """)
    model = ["--model_name_or_path", hollow("mistral-7b", python, tmp_path)]
    run = simulate(tmp_path, "a100-80gb", python, "-m", "tuning.sft_trainer", *model, *options)
    stages = ["before_init_mem_gpu", "init_mem_gpu_alloc_delta", "train_mem_gpu_alloc_delta"]
    at_end = sum(number_after(f"'{stage}':", run) for stage in stages)
    peak = at_end + number_after("'train_mem_gpu_peaked_delta':", run)
    assert [peak, at_end] == published([26_704_571_904, 14_664_493_056])
    assert run.report["devices"][0]["in_use"]["peak"] == peak


def test_qwen3_8b_generating(tmp_path):
    python = python_of("qwen")
    model = hollow("qwen3-8b", python, tmp_path)
    run = simulate(tmp_path, "h100", python, HERE / "programs/speed_benchmark.py", model)
    length, peak = map(int, run.stdout.split())
    assert (length, peak / MiB) == (2049, published(15_947))
    assert run.report["devices"][0]["in_use"]["peak"] == peak


VLLM_OPTIONS = {
    "max_model_len": 8192,
    "gpu_memory_utilization": 0.95,
    "enable_prefix_caching": False,
    # The defaults of `vllm serve`, which they ran.
    "max_num_batched_tokens": 8192,
    "max_num_seqs": 1024,
}


def test_vllm_on_two_cards(tmp_path):
    options = {**VLLM_OPTIONS, "tensor_parallel_size": 2}
    run = serve(tmp_path, "vllm19", "llama-3.1-8b", options, attempt, VLLM_LOGGING_LEVEL="DEBUG")
    figures = {
        "weights memory:": 7.51,
        "torch peak memory increase:": 1.89,
        "Available KV cache memory:": 75.23 - 7.51 - 1.89 - 2.07,
    }
    assert {label: number_after(label, run) for label in figures} == published(figures)
    # With its first communicator, before it loads the model.
    assert number_after("non_torch_memory=", run) == pytest.approx(1.51, rel=0.15)
    # So FlashInfer makes no workspace, and the 2.07 GiB outside the pool is a known miss.
    assert any("cyruntime" in reason for reason in run.report["reasons"])


def test_vllm_with_llama_3_1_8b(tmp_path):
    run = serve(tmp_path, "vllm19", "llama-3.1-8b", VLLM_OPTIONS, VLLM_LOGGING_LEVEL="DEBUG")
    # Its memory outside the pool is a known miss, and shows in the last three.
    figures = {
        "weights memory:": 14.99,
        "torch peak memory increase:": 1.89,
        "Total non KV cache memory:": 17.12,
        "Available KV cache memory:": 58.11,
        "GPU KV cache size:": 476_000,
    }
    assert {label: number_after(label, run) for label in figures} == published(figures)
