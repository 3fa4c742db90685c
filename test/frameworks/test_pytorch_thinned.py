"""Training that outlasts --max-capture, against the same training with all its events."""

from pathlib import Path

import pytest

from harness import HARDWARE, findings, kinds, profile

PROGRAM = Path(__file__).parent / "programs/long_training.py"


def figures(report):
    [device] = report["devices"]
    failures = [{**failure, "pid": None} for failure in report["out_of_memory"]]
    return {
        **{name: device[name] for name in ("by_type", "tensors")},
        "in_use": {**device["in_use"], "after_warmup": None},
        **{name: report[name] for name in ("layers", "advice")},
        "failures": failures,
    }


@pytest.mark.parametrize("moments", ["peak=100 kill=399", "failure=399"])
def test_a_thinned_run_has_the_figures_of_a_whole_one(torch_python, tmp_path, moments):
    whole, thinned = (
        profile(
            tmp_path / limit,
            *(torch_python, PROGRAM, 400, *moments.split()),
            gpu=None if HARDWARE else "t4",
            options=["--max-capture", limit, "--stacks", "python"],
        ).report
        for limit in ("1GiB", "1MiB")
    )
    assert ("thinned" in kinds(whole), "thinned" in kinds(thinned)) == (False, True)
    assert findings(thinned, "left_out") == []
    assert figures(thinned) == figures(whole)
    weights = 4 * (1024 * 1024 + 3 * 1024) * 4
    by_type = thinned["devices"][0]["by_type"]
    assert (by_type["parameters"], by_type["updater_state"]) == (weights, 2 * weights)
