"""The ggml that llama.cpp's CUDA build has, under a program of our own."""

import sys
from pathlib import Path

import pytest
from planted_pools import assert_as_told, line_in, told

from harness import FRAMEWORKS, MiB, assert_matches_books, output_of, profile, sizes

GGML = FRAMEWORKS / "llama.cpp"
SOURCE = Path(__file__).parent / "programs/ggml_tensors.c"


def build(path, *options):
    if not (GGML / "installed").exists():
        pytest.skip(f"{GGML} is missing; scripts/frameworks llama provides it on x86-64")
    paths = [f"-I{GGML}/include", f"-L{GGML}/lib", f"-Wl,-rpath,{GGML}/lib,--allow-shlib-undefined"]
    output_of("cc", "-g", *options, SOURCE, *paths, "-lggml-base", "-lggml-cuda", "-o", path)
    return path


def test_in_use_is_the_sum_of_ggmls_buffers_and_tensors_have_their_names(capture, tmp_path):
    run = profile(capture, build(tmp_path / "tensors"), options=["--max-leak", 0])
    pool = assert_as_told(run.sound(), run.stdout, "ggml", SOURCE.name)
    assert_matches_books(run)
    named = {site["scope"]: site["bytes"] for site in pool["at_peak"] if site["scope"]}
    assert (sorted(named), named["layer.N.matrix"]) == (["layer.N.matrix", "padded"], 64 * MiB)
    assert f"main at {SOURCE.name}:{told(run.stdout)['line']}, scope layer.N.matrix" in run.stderr
    assert (pool["current"], run.report["findings"], run.report["scopes"]) == (0, [], [])


@pytest.mark.parametrize("stacks", ["all", "none"])
def test_a_buffer_that_is_never_freed_is_a_leak(capture, tmp_path, stacks):
    options = ["--max-leak", 0, "--stacks", stacks]
    run = profile(capture, build(tmp_path / "tensors"), "leak", options=options)
    leaks, theirs = run.report["devices"][0]["leaks"], told(run.stdout)
    assert (run.status, sizes(leaks)) == (1, [theirs["buffer"]])
    assert stacks == "none" or line_in(leaks[0], SOURCE.name) == theirs["line"]


def test_a_copy_that_is_loaded_locally_is_seen(capture, tmp_path):
    library = build(tmp_path / "libtensors.so", "-shared", "-fPIC")
    code = f"import ctypes; ctypes.CDLL({str(library)!r}).main(1, None)"
    run = profile(capture, sys.executable, "-c", code)
    assert_as_told(run.sound(), run.stdout, "ggml", SOURCE.name)
