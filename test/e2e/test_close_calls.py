"""A simulated verdict, by the ranges of what the simulator assumes."""

import sys

import pytest

from harness import GPUMEM, PYTHON_PATH, SCRIPT, MiB, execute, profile, text_of

# A job has 900 MiB of it. A real one may have from 850 to 930, as the context goes.
CARD = """
like: t4
capacity: 1000MiB
context: {size: 100MiB, least: 70MiB, most: 150MiB}
loaded_code: 0
cublas_handle: {size: 20MiB, least: 10MiB, most: 60MiB}
"""
HANDLES = """
import ctypes, sys
from driver_api import allocate
allocate(int(sys.argv[1]) << 20)
cublas, handles = ctypes.CDLL(None), [ctypes.c_void_p() for _ in range(3)]
for _ in range(2):
    assert not any(cublas.cublasCreate_v2(ctypes.byref(handle)) for handle in handles)
    assert not any(cublas.cublasDestroy_v2(handle) for handle in handles)
"""


@pytest.fixture
def run(tmp_path, capture):
    (card := tmp_path / "card.yaml").write_text(CARD)

    def on_the_card(*command, options=(), gpu=card):
        run = profile(capture, *command, gpu=gpu, options=options, env=PYTHON_PATH)
        return run, run.report["simulated"].get("verdict"), " ".join(text_of(capture).split())

    return on_the_card


@pytest.mark.parametrize(
    ("mib", "options", "verdict", "words"),
    [
        (850, [], "fits", "Fits: the peak is 850 MiB"),
        (852, [], "too_close_to_call", "48 MiB to spare, and the simulator may be off by 50 MiB"),
        (850, ["--past-oom"], "fits", "Needs 950 MiB; the card has 1000 MiB, so it fits"),
        (852, ["--past-oom"], "too_close_to_call", "Too close to call: it needs 952 MiB"),
        (930, ["--past-oom"], "too_close_to_call", "30 MiB too much"),
        (932, ["--past-oom"], "does_not_fit", "Needs 1.01 GiB; the card has 1000 MiB."),
        (852, ["--limit", "852MiB"], "fits", "the limit is 852 MiB"),
    ],
)
def test_the_verdict_changes_at_the_ends_of_the_ranges(run, mib, options, verdict, words):
    _, found, text = run(SCRIPT, "device", 0, "alloc", mib * MiB, "free", options=options)
    assert (found, words in text) == (verdict, True), text
    assert ("Too close to call" in text) == (verdict == "too_close_to_call")


@pytest.mark.parametrize(("mib", "verdict"), [(930, None), (932, "does_not_fit")])
def test_a_request_that_fails_narrowly_settles_nothing(run, mib, verdict):
    _, found, text = run(SCRIPT, "device", 0, "try", mib * MiB, "exit", 1)
    assert (found, "Does not fit" in text, "real card" in text) == (verdict, True, not verdict)


def test_a_built_in_card_has_the_manuals_ranges(run):
    # 256 MiB of the capacity, 64 of the context and 400 of loaded code.
    result, found, text = run(SCRIPT, "device", 0, "alloc", 80_000 * MiB, gpu="h100")
    assert found == "too_close_to_call"
    assert "552 MiB to spare, and the simulator may be off by 720 MiB" in text
    assert "Too close to call" in result.stderr


def test_each_live_handle_widens_the_range_and_a_gate_says_so_without_a_new_status(run, capture):
    result, found, text = run(sys.executable, "-c", HANDLES, 700)
    assumed = {one.pop("what"): one for one in result.report["simulated"]["assumed"]}
    assert assumed["cublas_handle"] == {"size": 60 * MiB, "least": 30 * MiB, "most": 180 * MiB}
    assert found == "too_close_to_call"
    assert "off by 170 MiB, most of all for cuBLAS's handles" in text
    # The peak is 760 MiB, and a limit is not for contexts.
    cases = {880: (0, False), 879: (0, True), 730: (1, True), 729: (1, False)}
    for limit, expected in cases.items():
        gate = execute(GPUMEM, "check", capture, "--max-peak", f"{limit}MiB")
        assert (gate.returncode, "Note: too close to call" in gate.stdout) == expected


def test_a_job_that_failed_otherwise_has_no_verdict(run):
    assert run(SCRIPT, "device", 0, "alloc", MiB, "exit", 1)[1] is None
