"""Estimates and fits of PyTorch's training, against simulated runs."""

import json

import pytest

from gating import estimate, runs_at
from harness import GPUMEM, output_of, report_of
from workloads import EXPANDABLE, NETS, NETS_PROGRAM


@pytest.mark.parametrize(
    ("net", "smallest", "env"),
    [("mlp", 128, {}), ("convolutional", 8, {}), ("transformer", 8, {}), ("mlp", 128, EXPANDABLE)],
)
@pytest.mark.first_case_in_ci
def test_three_small_runs_predict_eight_times_the_largest(record, torch_python, net, smallest, env):
    runs = {
        batch: record(torch_python, NETS_PROGRAM, net, batch, env=env)
        for batch in (smallest, 2 * smallest, 4 * smallest, 32 * smallest)
    }
    batch, large = runs.popitem()
    [real] = report_of(large / "report.json")["devices"]
    answer = estimate(*runs_at(runs), "--batch", batch)
    assert answer["in_use"]["peak"] == pytest.approx(real["in_use"]["peak"], rel=0.01)
    assert answer["peak"] == pytest.approx(real["peak"], rel=0.02)
    assert (answer["fit"]["linear"], answer["warnings"]) == (True, [])
    if net == "mlp":
        assert [phase_of_peak(run) for run in (runs[4 * smallest], large)] == [
            "optimizer",
            "backward",
        ]


def phase_of_peak(capture):
    phases = [
        scope for scope in report_of(capture / "report.json")["scopes"] if "/" in scope["name"]
    ]
    return max(phases, key=lambda scope: scope["in_use"]["peak"])["name"].removeprefix("step/")


def test_quadratic_attention_is_flagged(record, torch_python):
    runs = {
        length: record(torch_python, NETS_PROGRAM, "attention", length) for length in (64, 128, 256)
    }
    assert "NOT LINEAR" in estimate(*runs_at(runs), "--batch", 2048)["warnings"][0]
    del runs[64]
    assert "UNCHECKED" in estimate(*runs_at(runs), "--batch", 2048)["warnings"][0]


@pytest.mark.parametrize("net", NETS)
@pytest.mark.first_case_in_ci
def test_fit_needs_at_most_eight_runs(torch_python, tmp_path, net):
    command = ["--simulate", "h100", "-o", tmp_path, "--json", "-", torch_python, NETS_PROGRAM, net]
    answer = json.loads(output_of(GPUMEM, "fit", *command, "{batch}"))
    assert len(answer["runs"]) <= 8
    fitting, failing = (
        report_of(tmp_path / f"batch-{answer['batch'] + more}/report.json") for more in (0, 1)
    )
    assert {scope["name"]: scope["calls"] for scope in fitting["scopes"]}["step/optimizer"] == 2
    assert (failing["exit"]["code"], failing["out_of_memory"][-1]["recovered"]) == (1, False)
