"""Running out of memory, --limit, and taking the card up front."""

import sys

import pytest

from harness import (
    PROGRAMS,
    PYTHON_PATH,
    SCRIPT,
    MiB,
    bare_preload,
    figures,
    findings,
    functions,
    kinds,
    output_of,
    profile,
    report_of,
    sizes,
    start,
    text_of,
)

GiB = 1024 * MiB
T4 = 15_835_660_288


def scoped(name, size):
    return ["push", name, "alloc", size, "pop"]


@pytest.mark.parametrize("status", [0, 1])
def test_what_a_program_left_when_it_gave_up_may_not_be_a_leak(capture, status):
    profile(capture, SCRIPT, "device", 0, "alloc", MiB, "try", 2000 * GiB, "exit", status)
    text = text_of(capture)
    assert "LEAKED: 1 MiB" in text
    assert ("it may still have been using these" in text) == (status == 1)


def test_a_smaller_request_that_succeeds_is_a_recovery(gpu):
    script = ["device", 0, "alloc", MiB, "try", 2000 * GiB, "alloc", 2 * MiB]
    run = gpu.profile(SCRIPT, *script)
    [failure] = run.sound()["out_of_memory"]
    assert (failure["device"], failure["requested"], failure["recovered"]) == (
        "GPU:0",
        2000 * GiB,
        True,
    )
    assert (sizes(failure["holders"]), functions(failure)[0]) == ([MiB], "call_cuda")
    text = " ".join(text_of(run.capture).split())
    assert "recovered" in text
    assert "The request alone is larger than the card" in text


def test_a_program_that_aborts_gets_the_request_and_the_holders_first(capture):
    held = [*scoped("weights", 6 * GiB), *scoped("gone", GiB), "free", *scoped("cache", 7 * GiB)]
    run = profile(
        capture, SCRIPT, "device", 0, *held, "push", "loss", "try", 3 * GiB, "kill", 6, gpu="t4"
    )
    [failure] = run.report["out_of_memory"]
    assert (run.status, failure["requested"], failure["recovered"], failure["scope"]) == (
        134,
        3 * GiB,
        False,
        "loss",
    )
    assert [(site["scope"], site["bytes"]) for site in failure["holders"]] == [
        ("cache", 7 * GiB),
        ("weights", 6 * GiB),
    ]

    simulating, request, asker, total, first, second = run.stderr.splitlines()[:6]
    assert (
        request == "gpumem: OUT OF MEMORY: the program asked for 3 GiB on GPU:0 and did not recover"
    )
    assert "call_cuda at script.cpp" in asker
    assert "13 GiB of the card's 14.7 GiB" in total
    assert (first.split()[1], first.split()[-1], second.split()[1]) == ("7", "cache", "6")
    answer, failed = text_of(capture).split("\n\n")[1:3]
    assert answer.startswith("Does not fit: it held 13 GiB and asked for 3 GiB more; the card has")
    assert failed.startswith("OUT OF MEMORY: the program asked for 3 GiB")


def test_only_the_last_of_two_failures_is_fatal(capture):
    script = ["device", 0, "try", 20 * GiB, "alloc", 5, "try", 30 * GiB, "free", "exit", 1]
    run = profile(capture, SCRIPT, *script, gpu="t4")
    assert [
        (f["requested"], f["recovered"], sizes(f["holders"])) for f in run.report["out_of_memory"]
    ] == [
        (20 * GiB, True, []),
        (30 * GiB, False, [5]),
    ]
    assert "asked for 30 GiB" in run.stderr.splitlines()[1]


def test_the_holders_are_every_process_on_the_card(capture):
    child = ["exec", "device", 0, *scoped("child", 20), "try", 20 * GiB]
    report = profile(
        capture, SCRIPT, "device", 0, *scoped("parent", 300), "fork", len(child), *child, gpu="t4"
    ).report
    [failure] = report["out_of_memory"]
    assert failure["pid"] == report["processes"][1]["pid"]
    assert [(site["scope"], site["bytes"]) for site in failure["holders"]] == [
        ("parent", 300),
        ("child", 20),
    ]


def test_of_many_failures_the_first_and_the_last_are_given(capture):
    tries = [word for extra in range(100) for word in ("try", 20 * GiB + extra)]
    report = profile(capture, SCRIPT, "device", 0, *tries, gpu="t4").sound()
    assert [f["requested"] - 20 * GiB for f in report["out_of_memory"]] == [
        *range(10),
        *range(90, 100),
    ]
    assert report["devices"][0]["failed_allocations"] == 100
    assert findings(report, "many_failures")[0]["message"].startswith("100 requests")


def test_the_first_and_the_last_failure_outlast_a_thinned_log(capture):
    script = [word for size in (1, 2, 3) for word in ("alloc", size, "try", 20 * size * GiB)]
    options = ["--max-capture", "1MiB"]
    report = profile(
        capture, SCRIPT, "device", 0, *script, "churn", 300_000, gpu="t4", options=options
    ).sound()
    assert [
        (f["requested"], f["recovered"], sizes(f["holders"])) for f in report["out_of_memory"]
    ] == [
        (20 * GiB, True, [1]),
        (60 * GiB, True, [6]),
    ]


def test_a_limit_holds_for_every_kind_of_memory_and_shows_in_the_cards_size(gpu):
    run = gpu.profile(
        PROGRAMS / "limit_rules", "every_kind", options=["--limit", "64MiB"], books=False
    )
    [device] = run.sound()["devices"]
    assert run.stdout.splitlines() == [f"{free * MiB} {64 * MiB} {64 * MiB}" for free in (64, 4, 0)]
    assert (device["capacity"], figures(device)) == (64 * MiB, [64 * MiB, 64 * MiB, 4, 2, 6, 1])
    assert device["unlimited_capacity"] > GiB
    assert [failure["requested"] for failure in run.report["out_of_memory"]] == [
        4 * MiB + 1,
        40_000,
        5 * MiB,
        6 * MiB,
        7 * MiB,
        10 * MiB,
    ]


def test_threads_share_the_last_of_a_limit_exactly(capture):
    assert (
        output_of(PROGRAMS / "limit_rules", "race", env=bare_preload(capture, GPUMEM_LIMIT="64m"))
        == "16384\n"
    )
    assert report_of(capture)["devices"][0]["peak"] == 64 * MiB


def test_a_limit_above_the_cards_size_changes_nothing(capture):
    run = profile(
        capture, SCRIPT, "device", 0, "try", 20 * GiB, gpu="t4", options=["--limit", "1t"]
    )
    [device] = run.sound()["devices"]
    assert (device["capacity"], "unlimited_capacity" in device) == (T4, False)


def test_processes_that_pass_a_limit_together_are_pointed_out(capture):
    work = ["device", 0, "alloc", 300, "alloc", 300]
    report = profile(
        capture, SCRIPT, *work, "fork", 7, "exec", *work, options=["--limit", 1000]
    ).sound()
    assert (report["devices"][0]["peak"], kinds(report)) == (1200, ["over_limit"])


@pytest.mark.parametrize(
    ("script", "grows"),
    [
        (["alloc", 14 * GiB, "alloc", MiB], False),
        (["alloc", MiB, "try", 15 * GiB, "alloc", 11 * GiB, "free"], False),
        (["alloc", 2 * GiB] * 7, True),
        (["alloc", 4 * GiB, "alloc", 9 * GiB], True),
        (["alloc", 9 * GiB, "free", "alloc", MiB], True),
        (["churn", 100, "alloc", 14 * GiB], True),
    ],
)
def test_whether_it_took_the_card_up_front(capture, script, grows):
    report = profile(capture, SCRIPT, "device", 0, *script, gpu="t4").sound()
    [device] = report["devices"]
    assert (device["memory_growth"], kinds(report)) == (grows, [] if grows else ["preallocated"])
    assert "% of the card" in device["memory_growth_evidence"]
    assert ("the peak is the pool's size" in " ".join(text_of(capture).split())) != grows


def test_a_little_allocation_on_the_way_to_an_abort_is_no_recovery(capture):
    run = profile(capture, SCRIPT, "device", 0, "try", 20 * GiB, "alloc", 8, "kill", 6, gpu="t4")
    assert [failure["recovered"] for failure in run.report["out_of_memory"]] == [False]


@pytest.mark.parametrize("killed", ["before", "after"])
def test_a_killed_process_is_a_holder_only_if_it_was_alive_then(capture, killed):
    env = bare_preload(capture, GPUMEM_RUN_ID="one")
    hog = start(SCRIPT, "device", 0, *scoped("hog", 900), "say", "wait", env=env)
    hog.stdout.readline()
    if killed == "before":
        hog.kill()
        hog.wait()
    output_of(SCRIPT, "device", 0, "alloc", 5, "try", 2000 * GiB, env=env)
    hog.kill()
    hog.communicate()
    [failure] = report_of(capture)["out_of_memory"]
    assert sizes(failure["holders"]) == ([5] if killed == "before" else [900, 5])


def test_going_on_with_what_a_pool_has_already_is_a_recovery(capture):
    code = """
import ctypes
from driver_api import allocate, driver, hand_out
arena = allocate(1 << 20)
driver().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(1 << 40))
hand_out(arena, 512)
"""
    run = profile(capture, sys.executable, "-c", code, env=PYTHON_PATH)
    assert [failure["recovered"] for failure in run.report["out_of_memory"]] == [True]
