"""JAX with NVIDIA's mathematical libraries, and with Flax and Optax."""

from pathlib import Path

import pytest

from harness import FRAMEWORKS, MiB, existing, profile
from jax_checks import UNTUNED, assert_equals_its_counters, line_in_job, marked

TRAINING = Path(__file__).parent / "programs/jax_training.py"


def test_the_handles_that_jax_keeps_are_no_leak(capture):
    code = "import jax.numpy as np; print(np.linalg.qr(np.ones((64, 32)))[1].shape)"
    python = existing(FRAMEWORKS / "cu12/bin/python")
    run = profile(capture, python, "-c", code, options=["--max-leak", 0])
    assert (run.status, run.stdout) == (0, "(32, 32)\n"), run.stderr
    assert any("cuSOLVER" in caveat for caveat in run.report["simulated"]["caveats"])


@pytest.mark.parametrize("leak", ["clean", "leak"])
@pytest.mark.parametrize(
    ("job", "steps"),
    [("nnx", ("jit_train_step", 16)), ("linen", ("jit_update", 15)), ("eager", None)],
)
def test_training_has_its_steps_and_fails_only_with_a_leak(capture, job, steps, leak):
    python = existing(FRAMEWORKS / "flax/bin/python")
    run = profile(capture, python, TRAINING, job, leak, options=["--max-growth", 0], env=UNTUNED)
    # A loop with no steps cannot be told from set-up if the program is slow to end.
    failing = [1] if steps else [1, 3]
    assert run.status in (failing if leak == "leak" else [0]), run.stderr
    [device] = assert_equals_its_counters(run)
    assert (run.report["steps"] and tuple(run.report["steps"].values())) == steps
    for site in device["in_use"]["at_peak"]:
        assert site["count"] == 1 or not site["stack"][0]["function"].startswith("temporaries")
    assert (f"keep at {TRAINING.name}:{marked('leak', TRAINING)}" in run.stderr) == (leak == "leak")
    if run.status == 1:
        assert [line_in_job(site, TRAINING) for site in device["growing"]] == [
            marked("leak", TRAINING)
        ]
        assert MiB // 2 <= device["growth_per_step"] < MiB


def test_steps_stops_it_with_no_marker(capture):
    python = existing(FRAMEWORKS / "flax/bin/python")
    run = profile(capture, python, TRAINING, "linen", options=["--steps", 7], env=UNTUNED)
    assert (run.stdout, run.sound()["steps"]) == ("", {"scope": "jit_update", "count": 7})
    assert "a step is a call of the scope jit_update" in run.stderr


@pytest.mark.parametrize("leak", ["clean", "leak"])
def test_the_pools_rounding_is_no_growth_but_an_array_that_gets_longer_is(capture, leak):
    python = existing(FRAMEWORKS / "flax/bin/python")
    run = profile(capture, python, TRAINING, "adam", leak, options=["--max-growth", 0], env=UNTUNED)
    [device] = assert_equals_its_counters(run)
    growing = [line_in_job(site, TRAINING) for site in device["growing"]]
    assert (run.status, growing) == (
        (1, [marked("longer", TRAINING)]) if leak == "leak" else (0, [])
    )
