"""Stock PyTorch on the simulator."""

import json
import os
import zipfile
from pathlib import Path

import pytest

from harness import MiB, assert_matches_books, findings, profile

PROGRAMS = Path(__file__).parent / "simulated"
GiB = 1 << 30
# In float32. The published counts, or for the others the sum of their layers' shapes.
PARAMETERS = {
    "mlp": 1025 * 4096 + 4097 * 10,
    "gpt2": 124_439_808 - 10 * 7_087_872,  # two of the twelve blocks
    "resnet": 25_557_032,
    "lstm": sum(2 * (1024 * (inputs + 128 + 2) + 128 * 256) for inputs in (96, 256)),
    "loader": 513 * 512,
    "graph": 257 * 256 + 257 * 8,
}


def caveats(run):
    return " ".join(run.report["simulated"]["caveats"])


def complete(run):
    report = run.sound()
    assert findings(report, "unimplemented_call") == []
    return report


@pytest.mark.cuda12
def test_models_train_and_the_guesses_are_listed(torch_python, capture):
    run = profile(capture, torch_python, PROGRAMS / "models.py", *PARAMETERS)
    [device] = complete(run)["devices"]
    counts = json.loads(run.stdout)
    for name, parameters in PARAMETERS.items():
        assert counts[name]["parameters"] == 4 * parameters
        # Adam has a gradient and two moments for each parameter.
        assert 16 * parameters < counts[name]["peak"] <= device["peak"]
    assert_matches_books(run)
    for guess in ("cuBLAS", "convolutions", "recurrent"):
        assert guess in caveats(run)
    assert "NCCL" not in caveats(run)
    assert run.report["pinned"]["peak"] >= 16 * 512 * 4
    # PyTorch warns if cuDNN's layout of an LSTM's weights is not one that it can share.
    assert "contiguous chunk" not in run.stderr


@pytest.mark.cuda12
def test_two_ranks_train_and_exchange_objects(torch_python, capture, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    program = ["--nproc-per-node", 2, PROGRAMS / "ranks.py", tmp_path]
    run = profile(capture, torch_python, *torchrun, *program, gpu="h100x2")
    assert [device["device"] for device in complete(run)["devices"]] == ["GPU:0", "GPU:1"]
    whole = 4 * 1025 * 1024
    for rank in (0, 1):
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == {
            "DistributedDataParallel": whole,
            "FullyShardedDataParallel": whole // 2,
            "sharded": whole // 2,
            "gathered": [["rank", "0"], ["rank", "1" * 101]],
            "broadcast": ["from 1"],
            "several": ["a", "b" * 100, 3],
            "total": 4.0,
        }


@pytest.mark.cuda12
def test_a_t4_runs_out_reads_back_profiles_and_keeps_checkpoints(torch_python, capture, tmp_path):
    with zipfile.ZipFile(tmp_path / "direct", "w") as archive:
        archive.writestr("direct/data.pkl", "real")
    for name in ("renamed.pt", "model.safetensors"):
        (tmp_path / name).write_text("real")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    run = profile(capture, torch_python, "-I", PROGRAMS / "surroundings.py", gpu="t4", cwd=tmp_path)
    complete(run)
    seen = json.loads(run.stdout)
    assert "Tried to allocate 17.00 GiB. GPU 0 has a total capacity of 14.75 GiB" in seen["error"]
    assert "384 MiB" in caveats(run)
    assert (seen["largest"], seen["selected"], seen["lengths"]) == ([0, 0], 0, [5, 3, 2])
    assert seen["small_kernels"] == seen["on_the_cpu"]
    # Flash attention and bfloat16 need compute capability 8.
    assert not seen["bfloat16"]
    assert "aten::_efficient_attention_backward" in seen["operators"]
    assert {file: file.read_bytes() for file in before} == before
    assert len(findings(run.report, "checkpoint_kept")) == 3
    added = {file.name for file in tmp_path.iterdir() if file not in before}
    assert (added, seen["reloaded"]) == ({"capture", "new.pt", "new.safetensors"}, [4])


def test_compiling_leaves_the_users_caches_and_sitecustomize_alone(torch_python, capture, tmp_path):
    site, cache = tmp_path / "sitecustomize.py", tmp_path / "cache"
    site.touch()
    cache.mkdir()
    env = {"PYTHONPATH": tmp_path, "TORCHINDUCTOR_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
    env["TORCHINDUCTOR_COMPILE_THREADS"] = 1
    run = profile(capture, torch_python, PROGRAMS / "compiled.py", env=env)
    kernels = [kernel["name"] for kernel in complete(run)["kernels"]]
    seen = json.loads(run.stdout)
    assert (seen["graphs"], seen["site"]) == (2, str(site))
    assert seen["cubins"] >= len([name for name in kernels if name.startswith("triton_")]) == 2
    assert os.listdir(cache) == []


def test_a_model_larger_than_ram_is_built_or_loaded(torch_python, capture, tmp_path):
    size = 64 * MiB
    tensors = {
        str(i): {"dtype": "U8", "shape": [size], "data_offsets": [i * size, (i + 1) * size]}
        for i in range(64)
    }
    header = json.dumps(tensors).encode().ljust(8184)
    with open(tmp_path / "shard.safetensors", "wb") as shard:
        shard.write(len(header).to_bytes(8, "little") + header)
        shard.truncate(8192 + 4 * GiB)
    run = profile(capture, torch_python, PROGRAMS / "large.py", gpu="h200", cwd=tmp_path)
    [device] = complete(run)["devices"]
    seen = json.loads(run.stdout)
    assert (seen["parameters"], seen["loaded"]) == (6_738_415_616, 32 * GiB)
    assert device["peak"] > 8 * seen["parameters"] + 32 * GiB
    assert seen["ram"] < 4 * GiB
    assert "lost their contents" in caveats(run)
