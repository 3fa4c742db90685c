"""The oldest and the newest JAX that the manual lists, and what is too slow for CI."""

import pytest

from harness import FRAMEWORKS, existing, findings, profile
from jax_checks import JOBS, UNTUNED, assert_equals_its_counters, check_running_out, check_training


@pytest.fixture(params=["jax4", "cu12", "jax12"])
def python(request):
    return existing(FRAMEWORKS / request.param / "bin/python")


@pytest.fixture
def run(capture, python):
    # They borrow the CUDA libraries that came with PyTorch.
    lender = "cu13" if "jax12" in python.parts else "cu12"
    borrowed = FRAMEWORKS.glob(f"{lender}/lib/*/site-packages/nvidia/*/lib")
    path = {"LD_LIBRARY_PATH": ":".join(map(str, borrowed))}

    def run(*command, env, **options):
        return profile(capture, *command, gpu="h100x2", env={**path, **env}, **options)

    return run


@pytest.mark.parametrize(("job", "growth"), [("unnamed", "on"), ("sharded", "off")])
def test_holders_temporaries_steps_and_a_leak(run, python, job, growth):
    check_training(run, python, job, growth)


def test_running_out(run, python):
    check_running_out(run, python)


def test_threads_that_race_give_the_same_peak(run, python):
    assert_equals_its_counters(run(python, JOBS, "threads", env=UNTUNED))


def test_a_pool_in_managed_memory_counts_as_that(capture):
    python = existing(FRAMEWORKS / "cu12/bin/python")
    env = {"TF_FORCE_UNIFIED_MEMORY": "true", "XLA_PYTHON_CLIENT_MEM_FRACTION": 0.01}
    options = ["--memory-growth", "off"]
    report = profile(capture, python, JOBS, "threads", env=env, options=options).sound()
    assert report["devices"][0]["in_use"] is None
    assert report["managed"]["peak"] > report["devices"][0]["capacity"] // 101
    assert "managed" in findings(report, "pool_unseen")[0]["message"]
