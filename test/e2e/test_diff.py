"""`gpumem diff`."""

import json

import pytest

from gating import HISTORY, HOSTILE, SOLVER, WORKSPACE, Page, edited_report, steps
from harness import GPUMEM, PROGRAMS, ROOT, MiB, assert_refused, execute, output_of


def diff_of(old, new):
    return json.loads(output_of(GPUMEM, "diff", old, new, "--format", "json"))


def pair(before, after):
    return {"before": before, "after": after}


def changes(sites):
    return [(site["site"], site["before"], site["after"]) for site in sites]


def test_by_device_and_site(record):
    old, new = record(SOLVER, 256 * MiB), record(SOLVER, 512 * MiB, 9)
    [device] = diff_of(old, new / "report.json")["devices"]
    assert (device["peak"], device["leaked"]) == (pair(2048 * MiB, 2304 * MiB), pair(0, 9))
    assert changes(device["at_peak"]) == [(WORKSPACE, 256 * MiB, 512 * MiB)]
    assert changes(device["leaks"]) == [(HISTORY, 0, 9)]
    assert changes(diff_of(new, old)["devices"][0]["leaks"]) == [(HISTORY, 9, 0)]
    lines = [line.split(maxsplit=7) for line in output_of(GPUMEM, "diff", old, new).splitlines()]
    assert ["256", "MiB", "512", "MiB", "+256", "MiB", "+100%", WORKSPACE] in lines


def test_the_same_run_has_no_changes(record):
    work = ["alloc", MiB, "hand_out", 5, *steps(1, 2)]
    diff = diff_of(record.script(*work), record.script(*work))
    lists = ["at_peak", "in_use_at_peak", "leaks", "libraries", "scopes"]
    assert [diff["devices"][0][name] for name in lists] + [diff["warnings"]] == [[]] * 6


def test_by_scope_and_the_sites_sum_to_the_change(record):
    old = record.script("push", "a", "alloc", 100, "pop", "push", "gone", "alloc", 7, "pop")
    new = record.script("push", "a", "alloc", 150, "pop", "push", "new", "alloc", 20, "pop")
    [device] = diff_of(old, new)["devices"]
    assert {scope["name"]: scope["peak"] for scope in device["scopes"]} == {
        "a": pair(100, 150),
        "new": pair(0, 170),
        "gone": pair(107, 0),
    }
    assert sum(site["after"] - site["before"] for site in device["at_peak"]) == 170 - 107


def test_by_library(record):
    plugin = PROGRAMS / "libfirst_plugin.so"
    with_plugin = record(PROGRAMS / "sites", "plugins", plugin, "first_cache")
    [device] = diff_of(record(PROGRAMS / "sites"), with_plugin)["devices"]
    [library] = device["libraries"]
    assert library["library"] == plugin.name
    assert library["at_peak"] == pair(0, device["peak"]["after"] - 3 * MiB)


def test_what_only_one_run_used_was_nothing_in_the_other(record):
    old = record.script("alloc", 5, "managed", 9)
    diff = diff_of(old, record.script("alloc", 5, "device", 1, "alloc", 70))
    assert [(d["device"], d["only_in"], d["peak"]) for d in diff["devices"]] == [
        ("GPU:0", None, pair(5, 5)),
        ("GPU:1", "after", pair(0, 70)),
        ("managed", "before", pair(9, 0)),
    ]


def test_what_is_not_known_is_null_and_doubts_are_said(record):
    whole = record.script("alloc", 5)
    diff = diff_of(whole, record.script("alloc", 5, "kill", 9, gpu="t4"))
    assert (diff["devices"][0]["leaked"], diff["devices"][0]["leaks"]) == (pair(5, None), None)
    assert ["killed by signal 9" in diff["warnings"][0], "Tesla T4" in diff["warnings"][1]] == [
        True
    ] * 2
    doubted = {"simulated": None, "unreliable": True, "reasons": ["bytes were missed"]}
    text = output_of(GPUMEM, "diff", whole, edited_report(whole, lambda r: r.update(doubted)))
    assert "the new run is UNRELIABLE: bytes were missed" in text
    assert "only one of the runs was simulated" in text


def test_runs_of_every_format_can_be_compared():
    diff = diff_of(ROOT / "test/data/format-1", ROOT / "test/data/format-2")
    assert diff["devices"][0]["at_peak"] is None


@pytest.mark.parametrize("name", HOSTILE)
def test_markdown_and_yaml(record, name):
    import yaml

    runs = [record.script("push", name, "alloc", size, "free", "pop") for size in (100, 150)]
    page = Page(output_of(GPUMEM, "diff", *runs, "--format", "markdown"))
    page.assert_is_text(name)
    assert ["100 B", "150 B", "+50 B", "+50%", f"{name}, peak"] in page.rows
    assert yaml.safe_load(output_of(GPUMEM, "diff", *runs, "--format", "yaml")) == diff_of(*runs)


def test_what_is_no_run_is_refused(tmp_path):
    run, baseline = ROOT / "test/data/format-2", ROOT / "test/data/gates-1/baseline.json"
    assert_refused(execute(GPUMEM, "diff", run), 2, "NEW")
    assert_refused(execute(GPUMEM, "diff", run, tmp_path / "none"), 2, "No such file")
    assert_refused(execute(GPUMEM, "diff", baseline, run), 2, "gpumem.baseline/1")
