"""Stock PyTorch on the simulator."""

import json
import os
import zipfile

import pytest

from harness import MiB, findings, profile
from workloads import PROGRAMS

GiB = 1 << 30


def caveats(run):
    return " ".join(run.report["simulated"]["caveats"])


def complete(run):
    report = run.sound()
    assert findings(report, "unimplemented_call") == []
    return report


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
    assert "105 MiB" in caveats(run)
    assert (seen["largest"], seen["selected"], seen["lengths"]) == ([3, [0, 0]], 9, [5, 3, 2])
    # Flash attention and bfloat16 need compute capability 8.
    assert not seen["bfloat16"]
    assert "aten::_efficient_attention_backward" in seen["operators"]
    assert {file: file.read_bytes() for file in before} == before
    assert len(findings(run.report, "checkpoint_kept")) == 3
    added = {file.name for file in tmp_path.iterdir() if file not in before}
    # It could use what it saved, but that does not stay beside real weights.
    assert (added, seen["reloaded"]) == ({"capture"}, [4])
    assert all(f"removed {tmp_path}/new.{kind}," in run.stderr for kind in ("pt", "safetensors"))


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


def test_the_shim_changes_no_graph_break_or_profiled_operator(torch_python, tmp_path):
    program = [torch_python, PROGRAMS / "observed.py"]
    # Without the first variable the shim would put itself back.
    leave = 'GPUMEM_FOLLOW=off LD_PRELOAD=${LD_PRELOAD#*libgpumem.so:} exec "$@"'
    without_shim = ["sh", "-c", leave, "sh"]
    alone = profile(tmp_path / "alone", *without_shim, *program)
    profiled = profile(tmp_path / "profiled", *program)
    assert (alone.status, alone.report["devices"]) == (0, [])
    assert complete(profiled)["devices"][0]["in_use"]["peak"] > 0
    seen = json.loads(profiled.stdout)
    assert seen == json.loads(alone.stdout)
    assert (len(seen["graphs"]), seen["breaks"]) == (2, 1)
    assert ["aten::addmm", 8 * 32 * 4] in seen["operators"]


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
