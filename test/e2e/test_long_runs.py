"""A capture, and the memory that makes and reads it, stay bounded however long the run is."""

import contextlib
import fcntl
import json
import os
import pty
import sys
import termios
import time

import pytest

from gating import check
from harness import (
    GPUMEM,
    PROGRAMS,
    PYTHON_PATH,
    SCRIPT,
    SOURCES,
    MiB,
    bare_preload,
    execute,
    findings,
    functions,
    kinds,
    output_of,
    profile,
    report_of,
    sizes,
    start,
    text_of,
    wait_until,
)
from loads import LEAK, LOAD, load, load_variables


def size_of(capture):
    size = 0
    for entry in os.scandir(capture):
        try:
            size += entry.stat().st_size
        except FileNotFoundError:
            continue
    return size


def peak_memory(*command, env=None):
    """In MiB. The small parent in between keeps our own memory out of the figure."""
    child = "os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])"
    line = f"import os, sys; print(os.wait4({child}, 0)[2].ru_maxrss)"
    return int(output_of(sys.executable, "-Sc", line, *command, env=env).split()[-1]) / 1024


def test_a_hundred_million_events_stay_within_64_mib_and_exact(capture):
    env = load_variables(capture, GPUMEM_MAX_CAPTURE="64MiB")
    process = start(LOAD, 50_000_000, 64, 1000, env=env)
    largest = 0
    while process.poll() is None:
        largest = max(largest, size_of(capture) if capture.exists() else 0)
        time.sleep(0.05)
    assert 48 * MiB < max(largest, size_of(capture)) <= 64 * MiB
    lines = [line.split() for line in process.communicate()[0].splitlines()]
    spikes, failures = ([int(n) for word, n in lines if word == w] for w in ("spike", "failure"))

    report = report_of(capture)
    [device] = report["devices"]
    assert (report["reasons"], device["peak_bounds"]) == ([], None)
    assert (device["allocations"], device["frees"]) == (50_000_006, 50_000_005)
    assert (device["peak"], device["current"]) == (max(spikes), LEAK)
    assert functions(device["at_peak"][0])[1] == "spike"
    assert sum(site["count"] for site in device["at_peak"]) == 1002
    assert (sizes(device["leaks"]), functions(device["leaks"][0])[1]) == ([LEAK], "leak")
    assert [sum(sizes(failure["holders"])) for failure in report["out_of_memory"]] == failures
    [thinned] = findings(report, "thinned")
    assert "of its 100,000,013 events were dropped" in thinned["message"]


def test_a_dropped_failure_keeps_the_pools_holders(record):
    words = ["alloc", 900, "hand_out", 40, "try", 1 << 40, "churn", 300_000]
    report = report_of(record.script(*words, options=["--max-capture", "1MiB"]))
    [failure] = report["out_of_memory"]
    assert (sizes(failure["holders"]), sizes(failure["in_use_holders"])) == ([900], [40])


REFUSING_POOL = """
import ctypes, sys
from driver_api import *
import gpumem
refuse = ctypes.CDLL(None)._ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
with gpumem.scope("before CUDA"):
    pass
segment = allocate(1000)
hand_out(segment, 40)
refuse(2001, 0, 0, 1)
for _ in range(int(sys.argv[1])):
    hand_out(segment + 100, 1)
    take_back(segment + 100)
for size in range(3000, 5000):
    refuse(size, 0, 0, 1)
hand_out(segment + 500, 7)
refuse(9999, 0, 0, 1)
take_back(segment)
for _ in range(int(sys.argv[2])):
    spike(1)
"""


@pytest.mark.parametrize(("before", "after"), [(0, 0), (100_000, 0), (0, 80_000)])
def test_a_pools_last_refusal_is_kept_however_many_came_before(record, before, after):
    command = [sys.executable, "-c", REFUSING_POOL, before, after]
    report = report_of(record(*command, env=PYTHON_PATH, options=["--max-capture", "1MiB"]))
    first, *_, last = report["out_of_memory"]
    assert (last["requested"], sizes(last["in_use_holders"])) == (9999, [40, 7])
    assert (first["requested"], sizes(first["in_use_holders"])) == (2001, [40])
    assert (last["pool"]["in_use"], findings(report, "pool_refused")) == (47, [])


def test_refusals_that_were_dropped_are_findings_with_their_lines(record):
    command = [sys.executable, "-c", REFUSING_POOL, 0, 80_000]
    capture = record(*command, env=PYTHON_PATH, options=["--max-capture", "1MiB"])
    [digest] = capture.glob("*.digest")
    digest.unlink()
    report = report_of(capture)
    first, last = (finding["message"] for finding in findings(report, "pool_refused"))
    assert ("1.95 KiB" in first, "<string>:10;" in first) == (True, True)
    assert ("9.76 KiB" in last, "<string>:17;" in last) == (True, True)


def test_many_sites_and_many_threads_kernels_stay_within_the_limit(capture):
    env = bare_preload(capture, GPUMEM_MAX_CAPTURE="1MiB")
    output_of(PROGRAMS / "hazards", "crowd", env=env)
    assert sum(file.stat().st_size for file in capture.glob("process-*")) <= MiB
    report = report_of(capture)
    [device] = report["devices"]
    assert (device["allocations"], device["launches"], report["reasons"]) == (128 * 120, 32_000, [])


def test_stacks_without_end_stay_within_the_limit_and_say_so(capture):
    run = load(capture, 300_000, 1_000_000, 100, GPUMEM_MAX_CAPTURE="1MiB")
    assert size_of(capture) <= MiB
    report = report_of(capture)
    assert (report["reasons"], sorted(kinds(report))) == ([], ["thinned", "too_many_sites"])
    assert report["devices"][0]["peak"] == max(run.spikes)
    budget = capture.with_name("budget.yaml")
    budget.write_text("libraries: {load: {max_peak: 1TiB}}")
    assert "sites were not recorded" in str(check(capture, "--budget", budget, status=3))


def test_names_without_end_stay_within_the_limit(capture):
    names = [f"{number}{'x' * 200}" for number in range(3000)]
    words = [word for name in names for word in ("push", name, "launch", name, "pop")]
    options = ["--max-capture", "1MiB", "--steps", 3, "--step-scope", "round"]
    rounds = ["push", "round", "pop"] * 9
    report = profile(capture, SCRIPT, "device", 0, *words, *rounds, options=options).sound()
    assert sum(file.stat().st_size for file in capture.glob("process-*")) <= MiB
    assert (report["stopped"], report["steps"]["count"]) == ("steps", 3)
    assert (report["devices"][0]["launches"], kinds(report)) == (3000, ["too_many_sites"])
    assert report["kernels"][0]["name"] == "(other kernels)"


@pytest.mark.parametrize("pool", [[], ["pool"]])
def test_memory_does_not_follow_the_length_of_the_run(tmp_path, pool):
    """Both are past the million blocks that layers are read from."""

    def memories(rounds):
        capture = tmp_path / str(rounds)
        variables = [f"{name}={value}" for name, value in load_variables(capture).items()]
        shim = peak_memory("/usr/bin/env", *variables, LOAD, rounds, 64, 64, *pool)
        return shim, peak_memory(GPUMEM, "report", capture)

    for short, long in zip(memories(1_200_000), memories(4_800_000)):
        assert long < short + 8  # The same run's figure varies by 4, the size of a log segment.


def test_a_capture_is_sound_while_its_oldest_segments_are_being_dropped(capture):
    env = load_variables(capture, GPUMEM_MAX_CAPTURE="1MiB")
    process = start(LOAD, 10**12, 64, 100, "pool", env=env)
    try:
        wait_until(lambda: any(log.suffixes[-2] >= ".000100" for log in capture.glob("*.log")))
        counts = []
        for _ in range(15):
            report = report_of(capture)
            assert (report["reasons"], "still_running" in kinds(report)) == ([], True)
            counts.append(report["devices"][0]["allocations"])
        output_of(GPUMEM, "report", capture, "--format", "html")
    finally:
        process.kill()
        process.communicate()
    assert counts == sorted(counts) and counts[0] < counts[-1]


def test_run_packs_a_capture_and_pack_does_so_for_a_bare_preload(tmp_path, capture):
    load(capture, 100_000, 8, 8)
    before, size = text_of(capture), size_of(capture)
    assert "and now take" in execute(GPUMEM, "pack", capture).stderr
    assert size_of(capture) < 0.6 * size
    output_of(GPUMEM, "pack", capture)
    assert text_of(capture) == before
    run = profile(tmp_path / "run", SCRIPT, "device", 0, "churn", 100_000)
    assert sum(log.stat().st_size for log in run.capture.glob("*.log")) < 8 * 200_000
    assert report_of(run.capture) == run.report


@pytest.mark.parametrize("packed", [True, False])
def test_a_late_layout_has_the_old_blocks_that_last_and_not_those_that_died(capture, packed):
    def block(scope, segment, size):
        return ["alloc", segment, "push", scope, "hand_out", size, "pop"]

    script = ["device", 0, *block("weights", 4096, 100), "churn", 20_000]
    script += [*block("passing", 8192, 200), "churn", 20_000, "take_back", "churn", 200_000]
    output_of(SCRIPT, *script, *block("passing", 16384, 300), env=bare_preload(capture))
    assert len(list(capture.glob("*.log"))) >= 7
    if packed:
        output_of(GPUMEM, "pack", capture)
    layout = report_of(capture)["devices"][0]["in_use"]["fragmentation"]
    assert (layout["reserved"], layout["in_use"]) == (4096 + 8192 + 16384, 100 + 300)
    assert [segment["free"] for segment in layout["pinned"]] == [16384 - 300, 4096 - 100]


def test_pack_leaves_a_running_process_alone(capture):
    script = ["device", 0, "churn", 50_000, "say", "wait", "churn", 50_000]
    process = start(SCRIPT, *script, env=bare_preload(capture))
    process.stdout.readline()
    assert "is still running" in execute(GPUMEM, "pack", capture).stderr
    process.communicate()
    report = report_of(capture)
    assert (report["reasons"], report["devices"][0]["frees"]) == ([], 100_000)


def read_until_closed(descriptor):
    data = b""
    # A terminal's end is an error, EIO.
    with contextlib.suppress(OSError):
        while more := os.read(descriptor, 1 << 16):
            data += more
    os.close(descriptor)
    return data


@pytest.mark.parametrize(("is_terminal", "is_slow"), [(True, True), (True, False), (False, True)])
def test_work_of_over_a_second_shows_progress_on_a_terminal_only(
    tmp_path, capture, is_terminal, is_slow
):
    """By its clock, the report takes a second for each reading, or no time at all."""
    load(capture, 300_000, 8, 8)
    clock = tmp_path / "clock.so"
    output_of("cc", "-shared", "-fPIC", "-o", clock, SOURCES / "fake_clock.c")
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    process = start(
        *(GPUMEM, "report", capture, "--format", "json", "-o", capture / "out.json"),
        env={"LD_PRELOAD": clock, "FAKE_CLOCK_STEP": int(is_slow)},
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: is_terminal and fcntl.ioctl(2, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    shown = read_until_closed(ours)
    assert (process.communicate()[0], process.returncode) == ("", 0)
    if is_terminal and is_slow:
        assert b"\rgpumem: reading the events, " in shown
        assert shown.endswith(b"\r\x1b[K")
    else:
        assert shown == b""
    assert json.loads((capture / "out.json").read_text())["devices"][0]["frees"] == 300_005


def test_scopes_as_layers_past_a_million_blocks_are_said_to_be_incomplete(capture):
    words = ["device", 0, "push", "layer", "churn", 1_000_001, "pop"]
    env = {**load_variables(capture), "GPUMEM_STACKS": "none"}
    output_of(PROGRAMS / "script", *words, env=env)
    assert (
        "first 1,000,000 blocks" in findings(report_of(capture), "layers_incomplete")[0]["message"]
    )
