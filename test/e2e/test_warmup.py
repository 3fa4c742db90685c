"""--warmup: the peak after the first steps."""

import json
import random

import pytest

from gating import check, edited_report, message, results, steps
from harness import GPUMEM, SCRIPT, bare_preload, go_on, output_of, profile, report_of, start


def peak_after(run, warmup, gate="--max-peak"):
    return check(run, gate, "1t", "--warmup", warmup, status=0)["results"][0]["value"]


@pytest.mark.parametrize("seed", range(3))
def test_the_peak_after_each_number_of_steps(gpu, seed):
    pick = random.Random(seed).randrange
    spikes = [pick(1, 1000 * (12 - step)) for step in range(12)]
    run = gpu.profile(SCRIPT, "device", 0, "alloc", 50_000, "free", "alloc", 7, *steps(*spikes))
    expected = [50_000] + [7 + max(spikes[warmup:]) for warmup in range(1, 12)]
    for source in (run.capture, run.capture / "report.json"):
        assert [peak_after(source, warmup) for warmup in range(12)] == expected


def test_what_comes_after_the_last_step_counts(record):
    assert peak_after(record.script(*steps(900, 5, 5), "alloc", 70), 1) == 70


def test_it_holds_for_a_pools_blocks_too(record):
    words = [w for n in (900, 30, 40) for w in ("push", "step", "hand_out", n, "take_back", "pop")]
    assert peak_after(record.script("alloc", 1000, *words), 1, "--max-in-use") == 40


@pytest.mark.parametrize(
    ("script", "reason"), [(["alloc", 5], "needs steps"), (steps(5, 5, 5), "made 3 steps")]
)
def test_with_no_step_left_it_cannot_judge(record, script, reason):
    verdict = check(record.script(*script), "--max-peak", "1t", "--warmup", 3, status=3)
    assert reason in message(verdict)


def test_a_report_from_before_it_existed_cannot_judge(record):
    saved = edited_report(
        record.script(*steps(9, 5, 5)), lambda report: report["devices"][0].pop("after_warmup")
    )
    assert "use the capture" in message(check(saved, "--max-peak", 9, "--warmup", 1, status=3))


def scoped_steps(tuning, work):
    """The first step has a spike in the scope `tune`, and the others in `work`."""
    named = [("tune", tuning), ("work", work), ("work", work)]
    return [w for name, size in named for w in ("push", "step", *steps(size, name=name), "pop")]


def test_a_baseline_passes_over_the_warm_up_and_names_what_grew_after_it(record, tmp_path, capture):
    gate = ["--baseline", tmp_path / "baseline.json", "--warmup", 1]
    check(record.script(*scoped_steps(9000, 100)), *gate, "--update-baseline", status=0)
    check(record.script(*scoped_steps(9999, 100)), *gate, status=0)
    worse = record.script(*scoped_steps(500, 101))
    named = "went from 100 to 101 B, in the scope step/work"
    assert message(check(worse, *gate, status=1)).endswith(named)
    assert "give --warmup 1" in message(check(worse, *gate[:2], status=3))
    # A saved report has the holders only if its run was given that warm-up.
    assert "sites are not known" in message(check(worse / "report.json", *gate, status=1))
    assert profile(capture, SCRIPT, "device", 0, *scoped_steps(500, 101), options=gate).status == 1
    assert message(check(capture / "report.json", *gate, status=1)).endswith(named)


def test_diff_can_pass_over_it_too(record):
    runs = [record.script(*scoped_steps(*sizes)) for sizes in [(9000, 100), (500, 120)]]
    [device] = json.loads(output_of(GPUMEM, "diff", *runs, "--warmup", 1, "--format", "json"))[
        "devices"
    ]
    assert device["peak"] == {"before": 100, "after": 120}
    assert [change["scope"] for change in device["at_peak"]] == ["step/work"]


def test_a_shared_card_counts_once_every_process_is_past_its_warm_up(capture):
    env = bare_preload(capture, GPUMEM_RUN_ID="one")
    pause = ["say", "wait"]
    first = start(SCRIPT, "device", 0, *steps(5000, 1), "alloc", 300, *pause, *steps(1), env=env)
    first.stdout.readline()
    output_of(SCRIPT, "device", 0, *steps(7000, 20, 20), env=env)
    go_on(first)
    first.communicate()
    assert report_of(capture)["devices"][0]["peak"] == 7300
    [result] = results(check(capture, "--max-peak", 0, "--warmup", 1, status=1), "failed")
    assert (result["value"], [site["bytes"] for site in result["holders"]]) == (320, [300, 20])


def test_a_process_with_no_steps_has_no_warm_up(record):
    stepping = " ".join(map(str, steps(900, 5, 5)))
    both = f"{SCRIPT} device 0 alloc 70; {SCRIPT} device 0 {stepping}"
    assert peak_after(record("sh", "-c", both), 1) == 70


def test_a_warm_up_that_ended_in_dropped_events_gives_bounds(record):
    script = [*steps(9000, 8000), "churn", 300_000, *steps(3000, 2000, 1500)]
    capture = record.script(*script, options=["--max-capture", "1m"])
    assert peak_after(capture, 3) == 2000
    for limit, status in [(1999, 1), (7999, 3), (9000, 0)]:
        check(capture, "--max-peak", limit, "--warmup", 1, status=status)
