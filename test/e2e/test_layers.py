"""Scopes as layers, and layers in diffs and budgets."""

import json
import sys

import pytest

from gating import HOSTILE, Page, check, labelled_net, message
from harness import GPUMEM, PYTHON_PATH, assert_refused, execute, output_of, report_of, text_of


def nonzero(figures):
    return {key: value for key, value in figures.items() if isinstance(value, int) and value}


def test_a_scope_is_a_layer_and_the_types_sum_to_the_peak(record):
    capture = labelled_net(record, 1000)
    report = report_of(capture)
    own = {"parameters": 1000, "activations": 100_000, "cached": 7000}
    assert {layer["name"]: nonzero(layer) for layer in report["layers"]} == {
        "step/first": own,
        "step/second": {**own, "working": 300_000},
        "step/update": {"working": 50_000},
    }
    [device] = report["devices"]
    twice = {key: 2 * value for key, value in own.items()}
    assert (nonzero(device["by_type"]), device["peak"]) == ({**twice, "working": 300_000}, 516_000)
    assert report_of(capture / "report.json") == report
    assert "step/second" in text_of(capture).partition("Layers")[2].partition("Scopes")[0]


def test_a_pools_blocks_are_the_layers_and_what_is_in_no_scope_is_other(record):
    code = """
import gpumem
from driver_api import *
segment = allocate(1 << 20)
hand_out(segment, 300)
with gpumem.scope("layer"):
    hand_out(segment + 512, 20)
gpumem.label(segment + 520, "updater_state")
try: gpumem.label(segment, "weights")
except ValueError as error: assert "parameters" in str(error)
else: assert False
"""
    report = report_of(record(sys.executable, "-c", code, env=PYTHON_PATH))
    assert report["exit"]["code"] == 0
    assert [nonzero(layer) for layer in report["layers"]] == [{"updater_state": 20}]
    assert nonzero(report["devices"][0]["by_type"]) == {"updater_state": 20, "other": 300}


def test_a_thinned_run_has_the_layers_that_it_kept_and_a_budget_cannot_pass(record, tmp_path):
    words = ["push", "a", "alloc", 5, "pop", "churn", 1_000_000]
    capture = record.script(*words, options=["--max-capture", "1MiB"])
    assert [nonzero(layer) for layer in report_of(capture)["layers"]] == [{"cached": 5}]
    (tmp_path / "budget.yaml").write_text("layers: {a: {max_total: 1 GiB, optional: true}}")
    assert "not known" in message(check(capture, "--budget", tmp_path / "budget.yaml", status=3))


def test_a_diff_names_the_layer_and_the_type(record):
    runs = labelled_net(record, 10), labelled_net(record, 10, 1, 3)
    [device] = json.loads(output_of(GPUMEM, "diff", *runs, "--format", "json"))["devices"]
    changes = [(layer["name"], layer["parameters"]) for layer in device["layers"]]
    assert changes == [
        (f"step/{name}", {"before": 1000, "after": 3000}) for name in ("first", "second")
    ]
    assert "step/first, parameters" in output_of(GPUMEM, "diff", *runs)


def test_a_budget_limits_a_layer_with_those_within_it(record, tmp_path):
    capture, budget = labelled_net(record, 1000), tmp_path / "budget.yaml"
    for rule, status, words in [
        ("step/first: 108000", 0, "layer step/first total is"),
        ("step/first: 107999", 1, "by 1 B"),
        ("'*/s*': {max_working: 299999}", 1, "layer step/second memory for working"),
        ("step: {max_parameters: 2000}", 0, "layer step memory for parameters"),
        ("step: {Max-Parameters: 1999}", 1, "by 1 B"),
        ("step: 515999", 1, "by 1 B"),
        ("third: 1 GiB", 3, "step/first"),
    ]:
        budget.write_text(f"layers:\n  {rule}")
        assert words in message(check(capture, "--budget", budget, status=status))
    budget.write_text("layers:\n  step: {max_peak: 5}")
    assert_refused(execute(GPUMEM, "check", capture, "--budget", budget), 2, "line 2", "max_total")


def test_a_block_that_is_labelled_as_a_kv_cache_is_one_everywhere(record, tmp_path):
    code = """
import driver_api, gpumem, sys
with gpumem.scope("attention"): gpumem.label(driver_api.allocate(int(sys.argv[1])), sys.argv[2])"""
    capture, none = (
        record(sys.executable, "-c", code, 700, kind, env=PYTHON_PATH)
        for kind in ("kv_cache", "parameters")
    )
    report, budget = report_of(capture), tmp_path / "budget.yaml"
    assert nonzero(report["devices"][0]["by_type"]) == nonzero(report["layers"][0])
    assert nonzero(report["layers"][0]) == {"kv_cache": 700}
    assert report_of(capture / "report.json") == report
    assert "kv_cache" not in json.dumps(report_of(none)["layers"])
    assert "attention, KV cache" in output_of(GPUMEM, "diff", none, capture)
    for run, limit, status in [(capture, 700, 0), (capture, 699, 1), (none, 700, 3)]:
        budget.write_text(f"layers: {{attention: {{max_kv_cache: {limit}}}}}")
        assert "KV cache" in message(check(run, "--budget", budget, status=status))


@pytest.mark.parametrize("name", HOSTILE)
def test_a_layers_name_stays_text(record, name):
    code = f"""
import driver_api, gpumem
with gpumem.scope({name!r}): gpumem.label(driver_api.allocate(5), "parameters")"""
    capture = record(sys.executable, "-c", code, env=PYTHON_PATH)
    markdown = output_of(GPUMEM, "report", capture, "--format", "markdown")
    Page(markdown.partition("### Layers")[2].partition("### Scopes")[0]).assert_is_text(name[:50])
