"""What a thinned run keeps of its peak and its last failure. A whole run is the judge."""

import itertools
import random
import signal
import sys
import time

import pytest

from gating import check, message
from harness import (
    PYTHON_PATH,
    SCRIPT,
    SOURCES,
    MiB,
    bare_preload,
    findings,
    kinds,
    profile,
    report_of,
    sizes,
    start,
    state_of,
    text_of,
    wait_until,
)

KiB = 1 << 10
JOB = [sys.executable, SOURCES / "long_job.py"]
STEPS = 200
SMALL = ["--max-capture", "1MiB"]
AT_PEAK = {"parameters": 200 * KiB, "working": 9 * MiB, "cached": 400 * KiB, "other": 700 * KiB}


def nonzero(figures):
    return {key: value for key, value in figures.items() if isinstance(value, int) and value}


def kept_figures(report):
    [device] = report["devices"]
    failures = [{**failure, "pid": None} for failure in report["out_of_memory"]]
    return device["by_type"], {**device["in_use"], "after_warmup": None}, report["layers"], failures


def size_of(capture):
    return sum(path.stat().st_size for path in capture.glob("process-*"))


@pytest.fixture
def thinned(record):
    def run(*moments):
        return record(*JOB, STEPS, *moments, env=PYTHON_PATH, options=SMALL)

    return run


@pytest.mark.parametrize(
    "moments",
    [
        "peak=1 failure=198",
        "peak=60 failure=100",
        "peak=199 failure=2",
        "peak=90 failure=30 kill=190",
    ],
)
def test_the_peak_and_the_last_failure_are_as_in_a_whole_run(record, thinned, moments):
    whole = report_of(record(*JOB, STEPS, *moments.split(), env=PYTHON_PATH))
    report = report_of(thinned(*moments.split()))
    assert sorted(set(kinds(report)) - set(kinds(whole))) == ["layers_incomplete", "thinned"]
    assert kept_figures(report) == kept_figures(whole)
    [device], [failure] = report["devices"], report["out_of_memory"]
    assert nonzero(device["by_type"]) == AT_PEAK
    pool = device["in_use"]
    assert (pool["reserved_peak"], sizes(pool["outside"])) == (32 * MiB, [3 * MiB])
    assert pool["fragmentation"]["largest_free"] == 8 * MiB - MiB - 200 * KiB
    assert (failure["pool"]["verdict"], failure["pool"]["in_use"]) == ("too_large", 1300 * KiB)


@pytest.mark.parametrize("step", [80, 199])
def test_a_label_that_comes_long_after_the_peak_counts_at_the_peak(thinned, step):
    [device] = report_of(thinned("peak=30", f"label={step}"))["devices"]
    assert (device["by_type"]["updater_state"], device["by_type"]["other"]) == (700 * KiB, 0)


def test_the_text_the_page_and_a_budget(thinned, browser, tmp_path):
    capture = thinned("peak=60", "failure=100")
    assert "By type, at the in-use peak" in text_of(capture)
    page = browser.report(capture)
    assert f"in use of the {16 * MiB:,} B in 2 segments" in page.tab.inner_text("main")
    page.choose("Pool", "GPU:0, at its largest")
    assert f"in use of the {32 * MiB:,} B in 3 segments" in page.tab.inner_text("main")
    (tmp_path / "budget.yaml").write_text("layers: {step: {max_total: 1 GiB}}")
    assert "not all" in message(check(capture, "--budget", tmp_path / "budget.yaml", status=3))


@pytest.mark.parametrize("victim", ["digest", "spared"])
def test_damage_to_what_was_kept_leaves_figures_out(thinned, victim):
    capture = thinned("peak=60")
    logs = sorted(capture.glob("*.log"))
    numbers = [int(log.suffixes[-2][1:]) for log in logs]
    spared = [
        log for place, log in enumerate(logs) if numbers[-1] - numbers[place] >= len(logs) - place
    ]
    for path in capture.glob("*.digest") if victim == "digest" else spared:
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    report = report_of(capture)
    [device] = report["devices"]
    assert (device.get("by_type"), device["in_use"].get("fragmentation")) == (None, None)
    assert device["in_use"]["peak"] == sum(AT_PEAK.values())
    why = "is damaged" if victim == "digest" else "cannot all be followed"
    assert why in findings(report, "left_out")[0]["message"]


def test_a_digest_that_makes_no_sense_still_gives_a_report(thinned):
    capture = thinned("peak=60", "failure=100")
    [digest] = capture.glob("*.digest")
    content, chance = digest.read_bytes()[:-4], random.Random(1)
    for _ in range(12):
        changed = bytearray(content)
        changed[chance.randrange(16, len(changed))] ^= 1 << chance.randrange(7)
        sums = list(itertools.accumulate(changed, initial=1))[1:]
        mixed = sums[-1] * 0x9E3779B97F4A7C15 + sum(sums) * 0xC2B2AE3D27D4EB4F
        digest.write_bytes(changed + mixed.to_bytes(24, "little")[4:8])
        report = report_of(capture)
        assert report["devices"][0]["in_use"]["peak"] == sum(AT_PEAK.values())


def test_a_capture_without_a_digest_reads_as_those_of_earlier_releases(thinned):
    capture = thinned("peak=60")
    [digest] = capture.glob("*.digest")
    digest.unlink()
    report = report_of(capture)
    assert (kinds(report), "layers" in report, report["reasons"]) == (["thinned"], False, [])


def test_it_can_be_read_while_it_runs_and_killed_at_any_moment(capture):
    env = {**bare_preload(capture, GPUMEM_MAX_CAPTURE="1MiB"), **PYTHON_PATH}
    process = start(*JOB, 10**9, "peak=40", env=env)
    try:
        wait_until(lambda: any(capture.glob("*.digest")))
        for _ in range(4):
            assert nonzero(report_of(capture)["devices"][0]["by_type"]) == AT_PEAK
        for _ in range(100):
            time.sleep(random.uniform(0, 0.005))
            process.send_signal(signal.SIGSTOP)
            wait_until(lambda: state_of(process.pid) == "T")
            assert size_of(capture) <= MiB
            process.send_signal(signal.SIGCONT)
    finally:
        process.kill()
        process.communicate()
    report = report_of(capture)
    assert nonzero(report["devices"][0]["by_type"]) == AT_PEAK
    assert findings(report, "left_out") == []


def test_too_many_live_blocks_are_not_listed(record):
    code = """
from driver_api import *
segment = allocate(1 << 20)
for offset in range(20_000):
    hand_out(segment + offset, 1)
for _ in range(50_000):
    spike(1)
"""
    capture = record(sys.executable, "-c", code, env=PYTHON_PATH, options=SMALL)
    report = report_of(capture)
    assert "no room for a list of its live blocks" in findings(report, "left_out")[0]["message"]
    assert "fragmentation" not in report["devices"][0]["in_use"]


def test_a_pool_that_comes_after_the_first_drop_has_no_layout(record):
    report = report_of(record.script("churn", 200_000, "alloc", MiB, "hand_out", 5, options=SMALL))
    assert "came after events had been dropped" in findings(report, "left_out")[0]["message"]
    assert "fragmentation" not in report["devices"][0]["in_use"]


def test_a_pools_share_of_a_card_that_another_process_used_is_left_out(record):
    both = ["sh", "-c", f'{SCRIPT} device 0 alloc 5 && "$@"', "sh", *JOB, STEPS, "peak=60"]
    report = report_of(record(*both, env=PYTHON_PATH, options=SMALL))
    [finding] = findings(report, "left_out")
    assert "share of GPU:0 as a whole is left out, since other processes" in finding["message"]
    assert report["devices"][0]["in_use"].get("reserved_peak") is None
    own = report["processes"][-1]["devices"][0]
    assert (own["in_use"]["reserved_peak"], nonzero(own["by_type"])) == (32 * MiB, AT_PEAK)


def test_the_peaks_of_more_devices_than_there_is_room_for_are_right_or_left_out(capture):
    code = """
from driver_api import *
for device in range(16):
    segment = allocate(1 << 20, device)
    hand_out(segment, 1000 + device)
    take_back(segment)
    for _ in range(20_000):
        hand_out(segment, 1)
        take_back(segment)
"""
    run = profile(capture, sys.executable, "-c", code, gpu="t4x16", env=PYTHON_PATH, options=SMALL)
    messages = [finding["message"] for finding in findings(run.sound(), "left_out")]
    layouts = [device["in_use"].get("fragmentation") for device in run.report["devices"]]
    for number, layout in enumerate(layouts):
        words = f"layout on GPU:{number} is left out, since there was no room for the events"
        assert any(words in text for text in messages) == (layout is None)
        assert layout is None or layout["largest_free"] == MiB - 1000 - number
    assert 0 < layouts.count(None) < 16
