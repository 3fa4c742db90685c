"""A snapshot that PyTorch dumps, against its own counters and our capture of the same run."""

import collections
import json
import pickle
import re

from hand_snapshots import save

from harness import GPUMEM, ROOT, output_of, report_of

PROGRAM = ROOT / "test/frameworks/programs/snapshotted.py"
# The viewer's Python half needs nothing of the rest of PyTorch, which is slow to import.
VIEW = """
import importlib.util, pathlib, pickle, runpy, sys
torch = pathlib.Path(importlib.util.find_spec("torch").origin).parent
viewer = runpy.run_path(str(torch / "cuda/_memory_viz.py"))
snapshot = pickle.load(open(sys.argv[1], "rb"))
print(viewer["segsum"](snapshot), viewer["trace"](snapshot))
print(viewer["memory"](snapshot, str), viewer["segments"](snapshot, str))
"""


def by_line(sites):
    held = collections.Counter()
    for site in sites:
        lines = [frame["line"] for frame in site["stack"] if frame["file"] == str(PROGRAM)]
        held[tuple(lines)] += site["bytes"]
    return held


def figures(report):
    pools = [device["in_use"] for device in report["devices"]]
    layouts = [pool["fragmentation"] for pool in pools]
    return [
        [pool["peak"], pool["reserved_peak"], layout["in_use"], layout["largest_free"]]
        for pool, layout in zip(pools, layouts)
    ]


def assert_gives_its_runs_figures(gpu, python, settings, stacks="all"):
    file = gpu.folder / "memory.pickle"
    run = gpu.profile(python, PROGRAM, file, stacks, env={"PYTORCH_CUDA_ALLOC_CONF": settings})
    ours, theirs, counters = run.sound(), report_of(file), json.loads(run.stdout)
    assert theirs["reasons"] == []
    pools = [device["in_use"] for device in theirs["devices"]]
    assert [[pool["peak"], pool["reserved_peak"], pool["current"]] for pool in pools] == counters
    assert figures(theirs) == figures(ours)
    assert by_line(pools[-1]["at_peak"]) == by_line(ours["devices"][-1]["in_use"]["at_peak"])
    [failure] = theirs["out_of_memory"]
    own = ours["out_of_memory"][-1]
    assert (failure["requested"], failure["recovered"]) == (1 << 40, True)
    for name in ("verdict", "reserved", "in_use", "largest_free"):
        assert failure["pool"][name] == own["pool"][name]
    assert theirs["steps"]["count"] == 3
    advice = [
        [(item["message"], item["saves"]) for item in report["advice"]] for report in (theirs, ours)
    ]
    assert "fused=True" in advice[0][0][0]
    assert [saves for _, saves in advice[0]] == [saves for _, saves in advice[1]]
    assert_survives_wrapping(file, counters)
    assert_exports(python, run, file)


def assert_survives_wrapping(file, counters):
    """As max_entries would have left it. Both peaks come late."""
    value = pickle.loads(file.read_bytes())
    value["device_traces"] = [trace[len(trace) // 9 :] for trace in value["device_traces"]]
    wrapped = report_of(save(file.with_name("wrapped.pickle"), value))
    assert wrapped["reasons"] == []
    peaks = [[one["snapshot"]["peak_of_blocks"], one["peak"]] for one in wrapped["devices"]]
    assert peaks == [own[:2] for own in counters]


def assert_exports(python, run, file):
    def export(source):
        exported = file.with_name("exported.pickle")
        output_of(GPUMEM, "report", source, "--format", "snapshot", "-o", exported)
        back = report_of(exported)
        assert (back["reasons"], figures(back)) == ([], figures(run.report))
        return output_of(python, "-c", VIEW, exported)

    def totals(viewed):
        return re.findall(r"^(?:segments|total_\w+): .*", viewed, re.MULTILINE)

    assert "raise OutOfMemoryError # 1.0TiB requested" in export(run.capture)
    # A capture ends when the tensors are gone, and PyTorch's own snapshot while they are there.
    again = export(file)
    assert len(totals(again)) == 4 and "snapshotted.py" in again
    assert totals(again) == totals(output_of(python, "-c", VIEW, file))
