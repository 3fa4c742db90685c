"""`report --format snapshot`, read by Python and by gpumem. test/frameworks has PyTorch read it."""

import pickle
import pickletools

import hand_snapshots as hand
import pytest

from harness import GPUMEM, SCRIPT, assert_refused, execute, findings, profile, report_of
from loads import load

# All that the reader in PyTorch's MemoryViz.js knows.
VIEWERS_INSTRUCTIONS = """
APPEND APPENDS BINFLOAT BINGET BININT BININT1 BININT2 BINPUT BINUNICODE EMPTY_DICT EMPTY_LIST
EMPTY_TUPLE FRAME LONG1 LONG_BINGET MARK MEMOIZE NEWFALSE NEWTRUE NONE PROTO SETITEMS
SHORT_BINUNICODE STOP TUPLE2
"""


def export(run):
    file = run.with_name("exported.pickle")
    result = execute(GPUMEM, "report", run, "--format", "snapshot", "-o", file)
    assert result.returncode == 0, result.stderr
    content = file.read_bytes()
    used = {code.name for code, _, _ in pickletools.genops(content)}
    assert used <= set(VIEWERS_INSTRUCTIONS.split())
    return file, pickle.loads(content), result.stderr


def actions(trace):
    return [(entry["action"], entry["size"]) for entry in trace]


def test_without_a_pool_each_allocation_is_a_segment_with_one_block(capture):
    work = ["alloc", 300, "alloc", 700, "try", 1 << 40, "free", "device", 1, "alloc", 70]
    run = profile(capture, SCRIPT, "device", 0, *work, gpu="t4x2")
    file, value, warnings = export(capture)
    assert actions(value["device_traces"][0])[:8] == [
        *[(action, size) for size in (300, 700) for action in ("segment_alloc", "alloc")],
        ("oom", 1 << 40),
        *[(action, 700) for action in ("free_requested", "free_completed", "segment_free")],
    ]
    site = run.report["devices"][1]["at_peak"][0]
    frames = value["device_traces"][1][1]["frames"]
    assert [frame["name"] for frame in frames] == [frame["function"] for frame in site["stack"]]
    back = report_of(file)
    assert [(d["peak"], d["in_use"]["peak"]) for d in back["devices"]] == [(1000, 1000), (70, 70)]
    assert "SIMULATED" in warnings and "SIMULATED" in str(findings(back, "snapshot"))


def test_a_pools_blocks_lie_in_its_segments(capture):
    profile(capture, SCRIPT, "device", 0, "alloc", 900, "hand_out", 40, "alloc", 77)
    file, value, warnings = export(capture)
    assert actions(value["device_traces"][0])[:2] == [("segment_alloc", 900), ("alloc", 40)]
    assert "leaves out up to 77 B" in warnings
    [device] = report_of(file)["devices"]
    assert (device["peak"], device["in_use"]["peak"]) == (900, 40)


def test_processes_that_share_a_device_each_get_a_number(capture):
    both = f"{SCRIPT} device 0 alloc 300; {SCRIPT} device 0 alloc 500"
    profile(capture, "sh", "-c", both)
    _, value, warnings = export(capture)
    assert [trace[0]["size"] for trace in value["device_traces"]] == [300, 500]
    assert "its device 1 is GPU:0, in process" in warnings


@pytest.mark.parametrize("dropped", [0, 3, 99])
@pytest.mark.parametrize("value", [hand.whole(), hand.expandable(), hand.refused(1 << 30, 5)])
def test_a_snapshot_comes_back_with_its_figures_and_its_gaps(tmp_path, value, dropped):
    def figures(report):
        [device] = report["devices"]
        pool, trace = device["in_use"], device["snapshot"]["trace"]
        failures = [failure["pool"]["device_free"] for failure in report["out_of_memory"]]
        return device["peak"], device["current"], pool["peak"], pool["current"], trace, failures

    first = hand.save(tmp_path / "first.pickle", hand.without_start(value, dropped))
    assert figures(report_of(export(first)[0])) == figures(report_of(first))


def test_a_run_without_events_has_no_snapshot(capture):
    profile(capture, SCRIPT, "device", 0)
    for run, cause in [(capture, "allocated no memory"), (capture / "report.json", "is a file")]:
        assert_refused(execute(GPUMEM, "report", run, "--format", "snapshot"), 2, cause)


def test_nor_has_one_whose_events_were_dropped(capture):
    load(capture, 100_000, 4, 10, GPUMEM_MAX_CAPTURE="1MiB")
    assert_refused(execute(GPUMEM, "report", capture, "--format", "snapshot"), 2, "were dropped")
