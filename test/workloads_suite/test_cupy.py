"""CuPy from PyPI, whose modules each have NVIDIA's runtime linked in."""

import json
from pathlib import Path

import pytest
from planted_pools import JOBS as POOL_JOBS
from planted_pools import assert_as_told, line_in, python_of, run_job, told

from gating import check
from harness import (
    SHIM,
    SIM,
    MiB,
    assert_matches_books,
    bare_preload,
    findings,
    output_of,
    profile,
    report_of,
)

JOBS = Path(__file__).parent / "programs/cupy_jobs.py"


@pytest.fixture
def run_jobs(capture):
    def run_jobs(*jobs, options=()):
        return profile(capture, python_of("cupy"), JOBS, *jobs, options=options)

    return run_jobs


def is_the_pools(holder):
    return any(frame.get("library", "").startswith("memory.cpython") for frame in holder["stack"])


@pytest.mark.parametrize(
    ("jobs", "arrays"),
    [
        ("stencil", 2048 * 2048 * 4),
        ("product", (3000 * 1000 + 1000 * 2000 + 3000 * 2000) * 4),
        ("fft", 2 * 1024 * 1024 * 8),
        ("random", (4 + 1) * MiB * 8),
        ("algorithms", 2 * MiB * 4),
        ("stencil product fft random algorithms", 2048 * 2048 * 4),
    ],
)
def test_the_pools_share_of_the_peak_is_what_cupy_says(run_jobs, jobs, arrays):
    run = run_jobs(*jobs.split())
    [device] = run.sound()["devices"]
    assert_matches_books(run)
    share = sum(holder["bytes"] for holder in device["at_peak"] if is_the_pools(holder))
    assert share == json.loads(run.stdout)["total_bytes"] >= arrays
    assert device["leaks"] == []
    assert (device["in_use"]["reserved_peak"], run.report["findings"]) == (share, [])


def test_a_site_is_named_by_the_users_line(run_jobs):
    assert "from product at cupy_jobs.py:" in run_jobs("product").stderr


def test_a_python_line_reads_back_what_its_rule_says(run_jobs):
    lines = JOBS.read_text().splitlines()
    [line] = [number for number, text in enumerate(lines, 1) if text.endswith("# at: residual")]
    run = run_jobs("solve", options=["--read-back", f"cupy_jobs.py:{line}=1.0x11,0"])
    assert run.stdout.startswith("12 iterations\n")
    assert run.sound()["devices"][0]["peak"] >= 12 * MiB
    about_reads = [text for text in run.report["simulated"]["caveats"] if "read" in text.split()]
    assert [text.split()[0] for text in about_reads] == [f"cupy_jobs.py:{line}"]


@pytest.mark.parametrize("version", ["cupy", "cupy13"])
def test_in_use_is_what_cupy_counts_on_every_thread(capture, version):
    run = run_job(capture, version, "cupy_arrays", options=["--max-leak", 0])
    pool, theirs = assert_as_told(run.sound(), run.stdout, "cupy"), told(run.stdout)
    assert (pool["reserved_peak"], pool["current"]) == (theirs["reserved"], 0)
    assert theirs["hooks"] == 0
    check(capture, "--max-in-use", theirs["peak"], status=0)
    check(capture, "--max-in-use", theirs["peak"] - 1, status=1)


def test_temporaries_count_and_the_programs_hook_still_runs(capture):
    run = run_job(capture, "cupy", "cupy_work")
    assert_as_told(run.sound(), run.stdout, "cupy")


def test_a_bare_preload_sees_the_blocks(capture):
    # The simulator needs these to replace the static runtime.
    runtime = f"{SIM}/libgpumem-guard.so {SIM}/libcudart.so.13"
    env = bare_preload(capture, LD_PRELOAD=f"{SHIM} {runtime}")
    output = output_of(python_of("cupy"), "-I", POOL_JOBS, "cupy_arrays", env=env)
    assert_as_told(report_of(capture), output, "cupy")


def test_growth_is_that_of_the_arrays(capture):
    run = run_job(capture, "cupy", "cupy_growth", options=["--max-growth", 0])
    [device] = run.report["devices"]
    assert (run.status, device["growth_per_step"]) == (1, MiB)
    assert line_in(device["growing"][0]) == told(run.stdout)["line"]


@pytest.mark.parametrize("limit", [0, 200 * MiB])
def test_a_request_that_the_pool_cannot_serve_has_its_holders(capture, limit):
    run = run_job(capture, "cupy", "cupy_failure", limit)
    assert "OutOfMemoryError" in run.stderr
    failure = run.report["out_of_memory"][-1]
    assert (failure["requested"], failure["pool"]["verdict"]) == (1 << 40, "too_large")
    assert line_in(failure["in_use_holders"][0]) == told(run.stdout)["line"]


def test_arrays_that_bypass_the_pool_keep_a_limit_from_passing(capture):
    report = run_job(capture, "cupy", "cupy_past_its_pool").sound()
    assert "without its pool" in findings(report, "pool_unseen")[0]["message"]
    check(capture, "--max-in-use", 100 * MiB, status=3)
    check(capture, "--max-in-use", 101 * MiB, status=0)


def test_blocks_that_the_program_also_reports_count_once(capture):
    run = run_job(capture, "cupy", "cupy_reporting_itself")
    pool, theirs = run.sound()["devices"][0]["in_use"], told(run.stdout)
    assert (pool["source"], pool["peak"], pool["current"]) == ("cupy+custom", theirs["peak"], 0)
    assert theirs["line"] in [frame["line"] for frame in pool["at_peak"][0]["stack"]]
    assert run.report["findings"] == []
