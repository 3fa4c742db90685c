"""Each kind of KV cache, in runs that are long, thinned or out of memory."""

import json

import pytest

from generation import CACHES, assert_caches, calls_on
from harness import FRAMEWORKS, GPUMEM, ROOT, execute, existing, output_of, profile
from hollow_jobs import number_after, serve

PYTHON = FRAMEWORKS / "cu13/bin/python"


@pytest.fixture(autouse=True)
def keep_bytecode(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.mark.parametrize(
    "environment", ["cu13", "vllm19"], ids=["transformers 5", "transformers 4"]
)
def test_each_of_transformers_caches_is_its_arithmetic(capture, environment):
    cases = ["by_hand", "static", "sliding", "encoder_decoder", "on_a_thread", "beams"]
    cases += ["evaluation", "runs_out"]
    python = existing(FRAMEWORKS / environment / "bin/python")
    run = profile(capture, python, CACHES, 6, *cases, gpu="h100x8")
    assert_caches(run)
    calls = calls_on(run.report, "GPU:0")
    assert [calls[f"step/{name}"] for name in ("prefill", "decode", "forward")] == [7, 30, 7]


@pytest.mark.parametrize(("tokens", "limit"), [(36, "1GiB"), (8, "4MiB")])
def test_the_cache_at_the_peak_is_right_however_long_the_run(capture, tokens, limit):
    run = profile(
        capture, existing(PYTHON), CACHES, tokens, "busy", options=["--max-capture", limit]
    )
    [right] = assert_caches(run)
    [device] = run.report["devices"]
    assert device["kv_cache"]["at_peak"] == right["bytes"]
    assert device["by_type"]["kv_cache"] == right["bytes"]


def test_fit_runs_a_generation_to_its_last_token(capture):
    command = [existing(PYTHON), CACHES, "{n}", "own_tuples"]
    result = output_of(GPUMEM, "fit", "--simulate", "l4", "--max", 8, "-o", capture, *command)
    report = json.loads((capture / "n-8/report.json").read_text())
    assert (report["stopped"], calls_on(report, "GPU:0")["step/decode"]) == (None, 7), result


def test_the_longest_context_fits_and_the_next_does_not(tmp_path):
    program = [existing(PYTHON), ROOT / "examples/generate.py", 16]
    options = ["--simulate", "l4", "--multiple-of", 1024, "--json", "-"]
    longest = json.loads(output_of(GPUMEM, "fit", *options, *program, "{context}"))["value"]
    for length, fits in [(longest, True), (longest + 1024, False)]:
        run = execute(GPUMEM, "run", *options[:2], "-o", tmp_path / str(length), *program, length)
        assert (run.returncode == 0, "OutOfMemoryError" not in run.stderr) == (fits, fits)


def test_vllms_pages_hold_the_tokens_that_it_says(tmp_path):
    options = {"max_num_seqs": 8, "enforce_eager": True, "moe_backend": "triton"}
    run = serve(tmp_path, "vllm", "small-qwen3-moe", options, VLLM_USE_FLASHINFER_SAMPLER=0)
    cache = run.report["devices"][0]["kv_cache"]
    assert cache["bytes_per_token"] == 2 * 2 * 2 * 64 * 2
    # It maps each layer's pages in whole units of the driver's.
    said = number_after("GPU KV cache size:", run) * cache["bytes_per_token"]
    assert cache["peak"] == pytest.approx(said, abs=8 << 20)
    assert {"step/prefill", "step/decode"} <= calls_on(run.report, "GPU:0").keys()
