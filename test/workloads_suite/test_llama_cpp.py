"""llama.cpp's CUDA build, on a file of zeros with Llama 3 8B's shapes."""

import collections
import re
from pathlib import Path

import pytest

from gating import check
from harness import FRAMEWORKS, MiB, assert_matches_books, findings, output_of, profile, sizes

LLAMA_CLI = FRAMEWORKS / "llama.cpp/bin/llama-cli"
# In MiB, from build 2824 on an RTX 4090: XiongjieDai/GPU-Benchmarks-on-LLM-Inference,
# "LLaMA 3/Gaming GPUs/4090_v3.ipynb".
PUBLISHED = {"model": 4403.49, "KV": 1024, "compute": 560}


@pytest.fixture
def model(tmp_path):
    if not LLAMA_CLI.exists():
        pytest.skip(f"{LLAMA_CLI} is missing; scripts/frameworks llama provides it on x86-64")
    model = tmp_path / "zeros.gguf"
    writer = Path(__file__).parent / "programs/hollow_gguf.py"
    output_of(FRAMEWORKS / "llama/bin/python", writer, model)
    yield model
    model.unlink()  # Its pages are still in the page cache.


def test_rows_that_are_split_among_devices_keep_a_limit_on_in_use_from_passing(capture, model):
    options = ["-ngl", 99, "-sm", "row", "-c", 512, "-n", 1, "-no-cnv", "-t", 1]
    run = profile(capture, LLAMA_CLI, "-m", model, "-p", "hello", *options, gpu="h100x2")
    assert "splits the rows" in findings(run.sound(), "pool_unseen")[0]["message"]
    check(capture, "--max-in-use", "1GiB", status=3)


def test_llama_cpp_prints_the_buffers_that_we_report_and_that_a_gpu_had(capture, model):
    # Flash attention was off by default when the figures were published.
    options = ["-ngl", 99, "-c", 8192, "-fa", "off", "-n", 16, "--ignore-eos", "-no-cnv", "-t", 1]
    run = profile(capture, LLAMA_CLI, "-m", model, "-p", "hello", *options, gpu="rtx4090")
    [device] = run.sound()["devices"]
    assert findings(run.report, "unimplemented_call") == []
    assert_matches_books(run)
    assert re.search(r" eval time = .* / +15 runs", run.stderr)

    found = re.findall(r"CUDA0 (\w+) buffer size = +([\d.]+) MiB", run.stderr)
    printed = {name: float(size) for name, size in found}
    assert [round(size / MiB, 2) for size in sizes(device["at_peak"])[:3]] == [*printed.values()]
    host = re.findall(r"CUDA_Host +\w+ buffer size = +([\d.]+) MiB", run.stderr)
    assert run.report["pinned"]["peak"] / MiB == pytest.approx(sum(map(float, host)), abs=0.02)

    pool = device["in_use"]
    assert pool["source"] == "ggml"
    assert pool["peak"] == pool["reserved_peak"] == sum(sizes(device["at_peak"])[:3])
    named = collections.Counter()
    for site in pool["at_peak"]:
        named[site["scope"]] += site["bytes"]
    # 32 layers of 8,192 tokens with 1,024 values of two bytes.
    assert named["cache_k_lN"] == named["cache_v_lN"] == 32 * 8192 * 1024 * 2
    assert round(named[None] / MiB, 2) == printed["compute"]

    # Later builds also upload a 64-bit place in the cache for each of 512 tokens' 1,024 values.
    places = 512 * 1024 * 8 / MiB
    expected = {**PUBLISHED, "compute": PUBLISHED["compute"] + places}
    assert printed == pytest.approx(expected, abs=0.02)
