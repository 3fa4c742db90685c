"""Runs programs that print a library's own peak, and the line that they planted."""

import json

import pytest

from harness import FRAMEWORKS, PYTHON_PATH, SOURCES, profile

JOBS = SOURCES / "library_pools.py"


def python_of(environment):
    if not (FRAMEWORKS / environment / "installed").exists():
        pytest.skip(f"{environment} is missing; scripts/frameworks {environment} provides it")
    return FRAMEWORKS / environment / "bin/python"


def run_job(capture, environment, *job, options=()):
    env = dict(PYTHON_PATH)
    if environment == "rapids":
        # It looks for NVIDIA's libraries in its own packages, and not in those of its base.
        env["CUDA_HOME"] = next(FRAMEWORKS.glob("cu13/lib/*/site-packages/nvidia/cu13"), "")
    return profile(capture, python_of(environment), JOBS, *job, options=options, env=env)


def told(output):
    return json.loads(output.splitlines()[-1])


def line_in(site, file=JOBS.name):
    return next(frame["line"] for frame in site["stack"] if (frame["file"] or "").endswith(file))


def assert_as_told(report, output, source, file=JOBS.name):
    """Gives the pool's part of the report."""
    [device], theirs = report["devices"], told(output)
    pool = device["in_use"]
    assert (pool["source"], pool["peak"]) == (source, theirs["peak"])
    assert line_in(pool["at_peak"][0], file) == theirs["line"]
    return pool
