"""PyTorch's snapshots as a RUN. Their figures are worked out by hand."""

import json

import hand_snapshots as hand
import pytest
from hand_snapshots import block, entry, freed, gap, save, segment, snapshot

from harness import (
    GPUMEM,
    SCRIPT,
    MiB,
    assert_refused,
    execute,
    findings,
    output_of,
    profile,
    report_of,
    text_of,
)

PEAK = 20 * MiB + 512


@pytest.fixture
def file(tmp_path):
    return tmp_path / "memory.pickle"


def device_of(file, value):
    report = report_of(save(file, value))
    assert report["reasons"] == []
    [device] = report["devices"]
    return device


def by_line(sites):
    return {site["stack"][0]["line"]: site["bytes"] for site in sites}


def said(report):
    return " ".join(finding["message"] for finding in findings(report, "snapshot"))


def check(*arguments):
    return execute(GPUMEM, "check", *arguments)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_whole_trace_gives_the_blocks_as_pytorch_counts_them(file, protocol):
    report = report_of(save(file, hand.whole(), protocol))
    [device] = report["devices"]
    pool = device["in_use"]
    assert (device["peak"], device["current"], pool["reserved_peak"]) == (
        22 * MiB,
        20 * MiB,
        22 * MiB,
    )
    assert (pool["peak"], pool["current"]) == (PEAK, 8 * MiB)
    assert by_line(pool["at_peak"]) == {1: 8 * MiB, 2: 12 * MiB, 3: 512}
    assert pool["fragmentation"]["largest_free"] == 2 * MiB - 512
    assert (device["snapshot"]["trace"], device["snapshot"]["sizes"]) == ("whole", "blocks")
    assert [device[name] for name in ("capacity", "launches", "leaks")] == [None] * 3
    assert "only PyTorch's pool" in said(report) and "begins with" not in said(report)


def test_a_trace_that_lacks_its_start_gives_requested_sizes_and_says_so(file):
    report = report_of(save(file, hand.without_start(hand.whole(), 3)))
    [device] = report["devices"]
    before = 8 * MiB - 100 + 11 * MiB + MiB // 2
    assert device["snapshot"] == {
        "trace": "partial",
        "sizes": "requested",
        "reserved_at_start": 20 * MiB,
        "in_use_at_start": before,
        "peak_of_blocks": PEAK,
    }
    assert device["in_use"]["peak"] == before + 4
    # The last moment still knows who made the first block. Line 99 only freed the second.
    assert by_line(device["in_use"]["at_peak"]) == {
        None: 11 * MiB + MiB // 2,
        1: 8 * MiB - 100,
        3: 4,
    }
    assert "may have been higher" in said(report) and f"{PEAK:,} bytes" in said(report)
    assert "(allocated before the trace)" in text_of(file)


@pytest.mark.parametrize("make", [hand.whole, hand.expandable, hand.leaking])
def test_a_trace_may_have_wrapped_at_any_entry(file, make):
    last = device_of(file, make())
    for dropped in range(1, len(make()["device_traces"][0])):
        device = device_of(file, hand.without_start(make(), dropped))
        assert device["snapshot"]["trace"] != "whole"
        assert device["current"] == last["current"]
        assert last["current"] <= device["peak"] <= last["peak"]
        assert 0 < device["in_use"]["peak"] <= last["in_use"]["peak"]


@pytest.mark.parametrize("bare", [False, True])
def test_without_a_trace_there_is_the_last_moment(file, bare):
    segments = hand.whole()["segments"]
    device = device_of(file, segments if bare else snapshot(segments, []))
    assert (device["peak"], by_line(device["in_use"]["at_peak"])) == (20 * MiB, {1: 8 * MiB})
    assert "has no trace" in said(report_of(file))


def test_pages_of_an_expandable_segment_come_and_go(file):
    device = device_of(file, hand.expandable())
    assert (device["peak"], device["current"]) == (100 * MiB, 40 * MiB)
    assert by_line(device["at_peak"]) == {1: 40 * MiB, 2: 60 * MiB}
    assert by_line(device["in_use"]["at_peak"]) == {1: 10 * MiB, 2: 70 * MiB, 3: 10 * MiB}
    assert device["in_use"]["fragmentation"]["largest_free"] == 10 * MiB


def test_a_block_that_waits_for_a_stream_is_not_in_use_but_keeps_its_place(file):
    trace = [
        entry("segment_alloc", 0, 20 * MiB),
        entry("alloc", 0, 4 * MiB, 1),
        entry("alloc", 4 * MiB, 2 * MiB, 2),
        entry("free_requested", 4 * MiB, 2 * MiB),
        *freed(0, 4 * MiB),
        entry("alloc", 0, 3 * MiB + 512, 3),
        entry("alloc", 6 * MiB, 3 * MiB, 4),
    ]
    waiting = block(2 * MiB, 2, state="active_pending_free")
    blocks = [block(4 * MiB, 3, 3 * MiB + 512), waiting, block(3 * MiB, 4), gap(11 * MiB)]
    device = device_of(file, snapshot([segment(0, *blocks)], trace))
    assert by_line(device["in_use"]["at_peak"]) == {3: 4 * MiB, 4: 3 * MiB}


@pytest.mark.parametrize("skipped", ["free_requested", "free_completed"])
def test_either_half_of_a_free_may_have_been_skipped(file, skipped):
    value = hand.whole()
    value["device_traces"][0] = [e for e in value["device_traces"][0] if e["action"] != skipped]
    pool = device_of(file, value)["in_use"]
    assert (pool["peak"], pool["current"]) == (PEAK, 8 * MiB)


def test_the_allocators_divisions_round_a_request_up(file):
    sizes = [2 * MiB + 1, 5 * MiB + 1]
    trace = [entry("segment_alloc", 0, 20 * MiB), entry("alloc", 0, sizes[0], 1)]
    trace += [entry("alloc", 3 * MiB, sizes[1], 2), *freed(0, sizes[0]), *freed(3 * MiB, sizes[1])]
    settings = {"roundup_power2_divisions": {"1": 0, "2": 2, "4": 8, "8": 0}}
    value = snapshot([segment(0, gap(20 * MiB))], trace, allocator_settings=settings)
    held = by_line(device_of(file, value)["in_use"]["at_peak"])
    assert held == {1: 3 * MiB, 2: 5 * MiB + MiB // 2}


def test_a_trace_that_contradicts_the_last_moment_is_not_believed(file):
    value = hand.whole()
    del value["device_traces"][0][5:7]
    report = report_of(save(file, value))
    assert "does not lead to" in report["reasons"][0]
    assert report["devices"][0]["in_use"]["peak"] == 8 * MiB
    assert check(file, "--max-in-use", "1GiB").returncode == 3


def test_sizes_that_break_the_allocators_rules_are_not_guessed(file):
    trace = [entry("segment_alloc", 0, 20 * MiB), entry("alloc", 0, 2 * MiB, 1)]
    device = device_of(file, snapshot([segment(0, block(20 * MiB, 1, 2 * MiB))], trace))
    assert (device["snapshot"]["sizes"], device["snapshot"]["peak_of_blocks"]) == (
        "requested",
        None,
    )
    assert check(file, "--max-in-use", "1GiB").returncode == 3


@pytest.mark.parametrize(
    ("size", "free", "verdict", "words"),
    [
        (30 * MiB, 5 * MiB, "fragmented", "FRAGMENTED"),
        (900 * MiB, 5 * MiB, "too_large", "does not show what else held the card"),
        (900 * MiB, 901 * MiB, "fragmented", "FRAGMENTED"),
        (900 * MiB, 8000 * MiB, "pool_limit", "OVER THE POOL'S LIMIT"),
    ],
)
def test_a_failure_is_judged_by_what_the_driver_had_free(file, size, free, verdict, words):
    report = report_of(save(file, hand.refused(size, free)))
    [failure] = report["out_of_memory"]
    assert report["devices"][0]["failed_allocations"] == 1
    assert (failure["requested"], failure["recovered"]) == (size, False)
    assert (failure["stack"][0]["line"], by_line(failure["in_use_holders"])) == (7, {1: 8 * MiB})
    pool = failure["pool"]
    assert (pool["verdict"], pool["device_free"], pool["largest_free"]) == (verdict, free, 18 * MiB)
    text = " ".join(text_of(file).split())
    assert words in text and "card has 0 B" not in text
    assert check(file, "--max-in-use", "1GiB").returncode == 3


def test_an_optimizers_steps_show_growth(file):
    device = device_of(file, hand.leaking())
    assert (device["growth_per_step"], by_line(device["growing"])) == (2 * MiB, {5: 2 * MiB})
    assert report_of(file)["steps"]["count"] == 10
    assert check(file, "--max-growth", "1MiB").returncode == 1
    assert check(file, "--max-growth", "1GiB").returncode == 3


def test_the_layers_of_one_pass_are_no_growth(file):
    blocks = [block(2 * MiB, 5) for _ in range(30)] + [gap(4 * MiB)]
    trace = []
    for layer in range(30):
        trace += [entry("alloc", layer * 2 * MiB, 2 * MiB, 5), entry("alloc", 60 * MiB, 2 * MiB, 6)]
        trace += freed(60 * MiB, 2 * MiB)
    device = device_of(file, snapshot([segment(0, *blocks)], trace))
    assert (device["growth_per_step"], device.get("growth_doubt")) == (None, None)


@pytest.mark.parametrize("library", ["??", "/site-packages/torch/lib/libtorch_cpu.so"])
def test_a_site_is_named_by_the_programs_own_frames(file, library):
    offset = 0 if library == "??" else 4711
    stack = [
        ("torch::unwind::unwind()", library, offset),
        ("at::native::empty_cuda(long)", library, offset),
        ("cfunction_call", "Objects/methodobject.c", 542),
        ("step", "/usr/bin/trainer", 12),
        ("_PyEval_EvalFrameDefault", "/usr/bin/python", 90210),
        ("??", "/lib/libc.so.6", 160329),
        ("_start", "??", 0),
    ]
    value = hand.whole()
    frames = [dict(zip(["name", "filename", "line"], frame)) for frame in stack]
    value["device_traces"][0][2]["frames"] = frames
    site = device_of(file, value)["in_use"]["at_peak"][0]
    assert [(frame["function"], frame["line"]) for frame in site["stack"]] == [
        ("at::native::empty_cuda(long)", None),
        ("step", 12),
    ]
    assert "1 block   step at trainer:12\n" in text_of(file)


@pytest.mark.parametrize(
    ("dropped", "gate", "status"),
    [
        (0, ["--max-in-use", PEAK], 0),
        (0, ["--max-in-use", PEAK - 1], 1),
        (0, ["--max-peak", 22 * MiB - 1], 1),
        (0, ["--max-peak", "1TiB"], 3),
        (0, ["--max-leak", "1TiB"], 3),
        (0, ["--max-growth", "1TiB"], 3),
        (3, ["--max-in-use", "1TiB"], 3),
        (3, ["--max-in-use", "1MiB"], 1),
        (10, ["--max-in-use", "1TiB"], 3),
    ],
)
def test_a_gate_passes_only_on_what_a_snapshot_saw(file, tmp_path, dropped, gate, status):
    save(file, hand.without_start(hand.whole(), dropped))
    saved = tmp_path / "report.json"
    output_of(GPUMEM, "report", file, "--format", "json", "-o", saved)
    assert [check(run, *gate).returncode for run in (file, saved)] == [status] * 2


@pytest.mark.parametrize(
    "rule",
    [
        "devices: {pinned: {max_peak: 1GiB}}",
        "scopes: {step: {max_peak: 1GiB}}",
        "libraries: {libnccl: {max_peak: 1GiB, optional: true}}",
    ],
)
def test_a_budget_does_not_pass_on_what_a_snapshot_lacks(file, tmp_path, rule):
    budget = tmp_path / "budget.yaml"
    budget.write_text(f"max_in_use: 1GiB\n{rule}\n")
    result = check(save(file, hand.leaking()), "--budget", budget)
    assert result.returncode == 3 and "a snapshot does not know" in result.stdout, result.stderr


def test_only_a_whole_trace_serves_as_a_baseline(tmp_path):
    old, new = (save(tmp_path / f"{n}.pickle", hand.leaking(n)) for n in (8, 9))
    late = save(tmp_path / "late.pickle", hand.without_start(hand.leaking(8), 3))
    kept = tmp_path / "baseline.json"
    assert check(old, "--baseline", kept, "--update-baseline").returncode == 3
    assert not kept.exists()
    output_of(GPUMEM, "report", old, "--format", "json", "-o", kept)
    for baseline in (old, kept):
        statuses = [check(run, "--baseline", baseline).returncode for run in (old, new, late)]
        assert statuses == [0, 1, 3]
    assert check(old, "--baseline", late).returncode == 3


def test_diff_names_the_line_that_grew(tmp_path, browser):
    old, new = (save(tmp_path / f"{n}.pickle", hand.leaking(n)) for n in (8, 9))
    changes = json.loads(output_of(GPUMEM, "diff", old, new, "--format", "json"))
    assert (changes["warnings"], changes["devices"][0]["in_use_peak"]) == (
        [],
        {"before": 16 * MiB, "after": 18 * MiB},
    )
    assert "train.py" in output_of(GPUMEM, "diff", old, new)
    assert "train.py:5 went from 16 to 18 MiB" in browser.write("diff", old, new, exact=False).top()
    save(old, hand.without_start(hand.leaking(8), 3))
    assert "lacks the start" in output_of(GPUMEM, "diff", old, new)


def test_diff_with_a_capture_compares_only_what_both_know(file, capture):
    profile(capture, SCRIPT, "device", 0, "push", "load", "alloc", 900, "pop")
    output = output_of(GPUMEM, "diff", capture, save(file, hand.leaking()), "--format", "json")
    [warning], [device] = (json.loads(output)[name] for name in ("warnings", "devices"))
    assert "only one of the runs is a snapshot" in warning
    assert not device["libraries"] and not device["scopes"]


def test_the_snapshots_of_several_ranks_are_kept_apart(tmp_path, capture):
    files = [save(tmp_path / f"rank{n}.pickle", hand.leaking(8 + n)) for n in (0, 1)]
    devices = report_of(*files, files[0])["devices"]
    peaks = {device["host"]: device["in_use"]["peak"] for device in devices}
    assert peaks == {str(files[0]): 16 * MiB, str(files[1]): 18 * MiB}
    capture.mkdir()
    assert_refused(execute(GPUMEM, "report", files[0], capture), 2, "cannot be merged")
    assert_refused(execute(GPUMEM, "report", *files, "--rank", 0), 2, "has no rank")
    runs = [f"{batch}={file}" for batch, file in enumerate(files, 1)]
    assert_refused(execute(GPUMEM, "estimate", "--batch", 4, "--from", *runs), 2, "is a snapshot")


@pytest.mark.parametrize("format", ["text", "yaml", "markdown", "perfetto", "pprof", "folded"])
def test_every_format_says_what_a_snapshot_does_not_see(file, tmp_path, format):
    out = tmp_path / "out"
    result = execute(GPUMEM, "report", save(file, hand.whole()), "--format", format, "-o", out)
    assert result.returncode == 0
    assert b"a snapshot sees only PyTorch" in out.read_bytes() + result.stderr.encode()


def test_the_page_has_the_holders_and_keeps_a_hostile_name_as_text(file, browser):
    value = hand.whole()
    name = "</script><img src=x onerror=alert(1)>\x1b[2J"
    value["device_traces"][0][2]["frames"][0]["name"] = name
    page = browser.report(save(file, value))
    assert name[:-4] in page.verdict() and "sees only PyTorch's pool" in page.top()
    assert f"{PEAK:,}" in page.top()
    assert "\x1b" not in text_of(file)
