"""A pool's share of the card, how its blocks lie, and why it ran out."""

import sys
import textwrap

import pytest

from harness import PROGRAMS, PYTHON_PATH, MiB, report_of, sizes, text_of

PRELUDE = "from driver_api import *\nM = 1 << 20\n"


@pytest.fixture
def run(record):
    def with_pool(code, *options):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
        capture = record(*command, env=PYTHON_PATH, options=options)
        assert report_of(capture)["exit"]["code"] == 0
        return capture

    return with_pool


def layout(pool):
    pinned = [(s["size"], s["free"], sizes(s["holders"])) for s in pool["pinned"]]
    return pool["reserved"], pool["in_use"], pool["largest_free"], pinned


def test_the_pools_share_and_its_layout_at_its_largest(run):
    capture = run("""
        spike(700)
        workspace = allocate(300)
        first = allocate(1000)
        hand_out(first, 1000)
        take_back(first)
        hand_out(first + 400, 100)
        second = allocate(2000)
        hand_out(second, 600)
        hand_out(second + 1000, 200)
        take_back(second)
        free(first)
        hand_out(second, 1000)
    """)
    [device] = report_of(capture)["devices"]
    pool = device["in_use"]
    assert (device["peak"], pool["peak"], pool["reserved_peak"]) == (3300, 1200, 3000)
    assert (pool["outside_peak"], sizes(pool["outside"])) == (700, [700])
    assert layout(pool["fragmentation"]) == (
        3000,
        900,
        800,
        [(2000, 1200, [600, 200]), (1000, 900, [100])],
    )
    assert "Outside the pool" in text_of(capture)


def test_mappings_that_touch_are_one_stretch(record):
    pool = report_of(record(PROGRAMS / "api_user", "mapped_pool"))["devices"][0]["in_use"]
    # Three mappings of 2 MiB, with a block at each end and one that spans the first two.
    free = 6 * MiB - 1200
    assert layout(pool["fragmentation"]) == (
        6 * MiB,
        1200,
        4 * MiB - 600,
        [(6 * MiB, free, [1000, 100, 100])],
    )


@pytest.mark.parametrize(
    ("outside", "in_use", "asked", "verdict", "said"),
    [
        (1, 2, 30, "fragmented", "FRAGMENTED: 30 MiB would have fitted"),
        (1, 2, 90, "fragmented", "FRAGMENTED"),
        (1, 70, 31, "too_large", "TOO LARGE FOR THE CARD"),
        (20, 70, 30, "outside_pool", "20 MiB was held outside this pool"),
    ],
)
def test_a_failure_gets_a_verdict(run, outside, in_use, asked, verdict, said):
    code = f"""
        allocate({outside} * M)
        for _ in range(2):
            hand_out(allocate(40 * M), {in_use} * M // 2)
        address = ctypes.byref(ctypes.c_uint64())
        assert driver().cuMemAlloc_v2(address, ctypes.c_size_t({asked} * M)) == 2
    """
    capture = run(code, "--limit", "100MiB")
    [failure] = report_of(capture)["out_of_memory"]
    pool, free = failure["pool"], (80 - in_use) * MiB // 2
    assert (pool["verdict"], pool["requested"], pool["outside"]) == (
        verdict,
        asked * MiB,
        outside * MiB,
    )
    assert layout(pool) == (
        80 * MiB,
        in_use * MiB,
        free,
        [(40 * MiB, free, [in_use * MiB // 2])] * 2,
    )
    assert said in " ".join(text_of(capture).split())


@pytest.mark.parametrize(
    ("reserved", "in_use", "asked", "verdict"),
    [
        (23_800, 23_560, 200, "too_large"),  # the pool is 99% full
        (23_900, 23_900, 20, "too_large"),  # and a little lies outside it
        (23_800, 22_000, 200, "fragmented"),
    ],
)
def test_a_full_pool_is_not_fragmented_though_its_slack_exceeds_the_request(
    run, reserved, in_use, asked, verdict
):
    code = f"""
        allocate(90 * M)
        for _ in range(10):
            hand_out(allocate({reserved} * M // 10), {in_use} * M // 10)
        address = ctypes.byref(ctypes.c_uint64())
        assert driver().cuMemAlloc_v2(address, ctypes.c_size_t({asked} * M)) == 2
    """
    [failure] = report_of(run(code, "--limit", "24000MiB"))["out_of_memory"]
    assert failure["pool"]["verdict"] == verdict


def test_the_layout_outlasts_dropped_events(record):
    capture = record.script(
        "alloc", MiB, "hand_out", 5, "churn", 300_000, options=["--max-capture", "1m"]
    )
    pool = report_of(capture)["devices"][0]["in_use"]
    assert layout(pool["fragmentation"]) == (MiB, 5, MiB - 5, [(MiB, MiB - 5, [5])])


def test_an_allocation_may_become_a_segment_long_after_it_was_made(record):
    words = ["alloc", 300, "alloc", MiB, "churn", 20_000, "hand_out", 5]
    pool = report_of(record.script(*words))["devices"][0]["in_use"]
    assert (pool["reserved_peak"], pool["outside_peak"]) == (MiB, 1300)
    assert sizes(pool["outside"]) == [1000, 300]


def test_segments_that_come_deep_in_the_log_or_in_another_process_are_the_pools(run):
    capture = run("""
        import subprocess, sys
        def churn():
            for _ in range(20_000):
                spike(7)
        hand_out(allocate(1000), 10)
        churn()
        second = allocate(2000)
        workspace = allocate(300)
        hand_out(second, 20)
        churn()
        child = "from driver_api import *; third = allocate(4000); spike(50); hand_out(third, 30)"
        subprocess.run([sys.executable, "-c", child], check=True)
        churn()
    """)
    assert len(list(capture.glob("*.log"))) > 4
    report = report_of(capture)
    pools = [part["devices"][0]["in_use"] for part in (report, *report["processes"])]
    figures = [(pool["reserved_peak"], pool["outside_peak"]) for pool in pools]
    assert figures == [(7000, 350), (3000, 307), (4000, 50)]
