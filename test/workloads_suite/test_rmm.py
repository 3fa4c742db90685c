"""RMM, cuDF and cuML from PyPI, with their CUDA runtime's symbols put back for the simulator."""

import pytest
from planted_pools import assert_as_told, line_in, run_job, told

from gating import check
from harness import MiB, assert_matches_books, findings, kinds

VERSIONS = ["rapids", "rmm26.8", "rmm26.6"]


@pytest.mark.parametrize("kind", ["pool", "async", "arena", "bins", "two_pools"])
@pytest.mark.parametrize("version", VERSIONS)
def test_each_resource_has_the_peak_of_rmms_statistics(capture, version, kind):
    run = run_job(capture, version, "rmm_buffers", kind, options=["--max-leak", 0])
    pool = assert_as_told(run.sound(), run.stdout, "rmm")
    assert_matches_books(run)
    assert (pool["current"], pool["reserved_peak"]) == (0, run.report["devices"][0]["peak"])
    assert kinds(run.report) == []


@pytest.mark.parametrize(
    ("kind", "size", "verdict"),
    [
        ("pool", 1 << 40, "too_large"),
        ("capped", 200 * MiB, "pool_limit"),
        ("arena", 200 * MiB, "pool_limit"),
    ],
)
@pytest.mark.parametrize("version", VERSIONS)
def test_a_request_that_the_pool_cannot_serve_has_its_holders(
    capture, version, kind, size, verdict
):
    run = run_job(capture, version, "rmm_failure", kind, size)
    assert "MemoryError" in run.stderr
    failure = run.report["out_of_memory"][-1]
    assert (failure["requested"], failure["recovered"]) == (size, False)
    assert (failure["pool"]["verdict"], failure["pool"]["in_use"]) == (verdict, 100 * MiB)
    assert line_in(failure["in_use_holders"][0]) == told(run.stdout)["line"]


@pytest.mark.parametrize(("version", "kind"), [("rmm26.4", "pool"), ("rapids", "no_pool")])
def test_another_version_or_no_pool_is_said_to_be_unseen(capture, version, kind):
    run = run_job(capture, version, "rmm_buffers", kind)
    [device], [finding] = run.sound()["devices"], findings(run.report, "pool_unseen")
    assert device["in_use"] is None
    assert device["peak"] >= told(run.stdout)["peak"]
    assert "is no pool" in finding["message"]
    assert "its version is not 26.6, 26.8 or 26.10" in finding["message"]
    check(capture, "--max-in-use", "1GiB", status=3)


def test_a_pool_of_managed_memory_is_no_devices(capture):
    run = run_job(capture, "rapids", "rmm_buffers", "managed")
    assert [device["in_use"] for device in run.sound()["devices"]] == [None]
    assert run.report["managed"]["peak"] >= told(run.stdout)["peak"]


@pytest.mark.parametrize("job", ["cudf_work", "cuml_work"])
def test_cudf_and_cuml_have_the_peak_of_rmms_statistics(capture, job):
    run = run_job(capture, "rapids", job)
    assert_as_told(run.sound(), run.stdout, "rmm")


@pytest.mark.parametrize("stacks", ["all", "python"])
@pytest.mark.parametrize(
    ("job", "source"),
    [
        ("cupy_on_rmm direct", "rmm"),
        ("cupy_on_rmm pool", "cupy+rmm"),
        ("torch_on_rmm direct", "rmm"),
        ("torch_on_rmm pool", "pytorch+rmm"),
        ("side_by_side", "cupy+pytorch+rmm"),
    ],
)
def test_with_several_pools_a_byte_counts_once(capture, job, source, stacks):
    run = run_job(capture, "rapids", *job.split(), options=["--stacks", stacks])
    pool = assert_as_told(run.sound(), run.stdout, source)
    assert pool["reserved_peak"] == run.report["devices"][0]["peak"]
    assert (pool["current"], pool["outside_peak"]) == (0, 0)
    assert pool["fragmentation"] is not None
    assert findings(run.report, "pool_unseen") == []
