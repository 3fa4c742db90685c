"""Frameworks' pools, in work that the simulator cannot run or cannot make real."""

import json

import pytest
from planted_pools import JOBS, assert_as_told

from harness import SCRIPT, go_on, output_of, start


def test_compiled_graphs_are_counted_and_compute_the_same(run, command):
    alone = json.loads(output_of(*command("pools.py", "graphs", needs=["torch", "triton"])))
    done = run("pools.py", "graphs", options=["--max-growth", 0, "--max-leak", 0])
    theirs = json.loads(done.stdout)
    assert theirs["graph_segments"] > 0
    assert theirs["losses"] == alone["losses"]
    pool = done.sound()["devices"][0]["in_use"]
    assert (pool["peak"], pool["reserved_peak"]) == (theirs["in_use"], theirs["reserved"])


def test_cupys_pool_is_counted(run):
    done = run("pools.py", "cupy", needs=["cupy"])
    [device] = done.sound()["devices"]
    assert device["in_use"]["reserved_peak"] == json.loads(done.stdout)["reserved"]


# RAPIDS's wheels cannot start on the simulator as they are.
@pytest.mark.parametrize(
    ("job", "needs", "source"),
    [
        ("cupy_work", ["cupy"], "cupy"),
        ("rmm_buffers bins", ["rmm"], "rmm"),
        ("cudf_work", ["cudf"], "rmm"),
        ("cuml_work", ["cuml"], "rmm"),
        ("cupy_on_rmm pool", ["cupy", "rmm"], "cupy+rmm"),
        ("torch_on_rmm pool", ["torch", "rmm"], "pytorch+rmm"),
    ],
)
def test_a_librarys_pool_has_its_own_peak_and_the_planted_line(run, job, needs, source):
    done = run(JOBS, *job.split(), needs=needs)
    assert_as_told(done.sound(), done.stdout, source)


@pytest.mark.parametrize("share", [0, 0.6])
def test_jaxs_pool_is_recognized_on_a_card_that_is_partly_taken(run, card, share):
    other = start(SCRIPT, "device", 0, "alloc", int(share * card["capacity"]) + 1, "say", "wait")
    assert other.stdout.readline()
    done = run("pools.py", "jax", needs=["jax"], env={"XLA_PYTHON_CLIENT_PREALLOCATE": "true"})
    go_on(other)
    other.communicate()
    [device], theirs = done.sound()["devices"], json.loads(done.stdout)
    pool = device["in_use"]
    assert (pool["peak"], pool["reserved_peak"]) == (theirs["in_use"], theirs["reserved"])
    assert (device["leaks"], device["memory_growth"]) == ([], False)
