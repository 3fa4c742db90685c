"""Jobs under a real Ray: one that they start, and one that is running already."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (
    FRAMEWORKS,
    GPUMEM,
    PYTHON_PATH,
    SIM,
    MiB,
    by_device,
    existing,
    output_of,
    profile,
    start,
)

RAY = FRAMEWORKS / "ray/bin/ray"
JOB = [FRAMEWORKS / "ray/bin/python", Path(__file__).parent / "programs/ray_job.py"]
BOTH_WORKERS = {"GPU:0": MiB, "GPU:1": 2 * MiB}


@pytest.fixture(scope="module")
def ray_env():
    existing(RAY)
    # Ray keeps a token in the home folder, and its sockets need short paths.
    with tempfile.TemporaryDirectory() as home:
        env = {**PYTHON_PATH, "HOME": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": 0}
        output_of(RAY, "get-auth-token", "--generate", env=env)
        yield env


@pytest.fixture(scope="module")
def cluster(ray_env):
    """Its machine has the simulator for a driver, and nothing else of ours."""
    env = {**ray_env, "LD_LIBRARY_PATH": SIM, "GPUMEM_SIMULATE": "t4x2"}
    options = ["--num-cpus=2", f"--object-store-memory={80 * MiB}", "--include-dashboard=false"]
    command = [RAY, "start", "--head", "--block", "--node-ip-address=127.0.0.1", *options]
    with start(*command, env={**env, "PYTHONUNBUFFERED": 1}, stderr=subprocess.STDOUT) as head:
        assert any("Ray runtime started" in line for line in head.stdout)
        yield "127.0.0.1:6379"
        head.terminate()


@pytest.fixture
def run(capture, ray_env):
    def gated(address, how, *options):
        options = ["--max-peak", "1GiB", *options]
        return profile(capture, *JOB, address, how, gpu="t4x2", options=options, env=ray_env)

    return gated


def test_the_workers_of_a_ray_that_the_program_starts_are_recorded(run):
    assert by_device(run("local", "plain").sound(), "peak") == BOTH_WORKERS


def test_actors_that_ray_kills_at_the_end_have_to_be_expected(run, capture):
    killed = run("local", "killed")
    assert (killed.status, by_device(killed.report, "peak")) == (3, BOTH_WORKERS)
    assert "__ray_terminate__" in killed.stderr
    output_of(GPUMEM, "check", capture, "--max-peak", "1GiB", "--expect-failure", "ray::*")


def test_a_worker_whose_runtime_env_replaces_ld_preload_is_missed_and_named(run):
    displaced = run("local", "displaced")
    assert displaced.status == 3
    assert displaced.report["reasons"][0].startswith("python was started without LD_PRELOAD")


def test_a_running_clusters_workers_are_missed_and_the_drivers_figures_pass_no_gate(run, cluster):
    missed = run(cluster, "driver too")
    assert (missed.status, by_device(missed.report, "peak")) == (3, {"GPU:0": 100})
    [reason] = missed.report["reasons"]
    assert "Ray cluster that was already running" in reason


def test_a_running_clusters_workers_are_recorded_if_the_variables_are_passed_on(run, cluster):
    assert by_device(run(cluster, "passed on").sound(), "peak") == BOTH_WORKERS
