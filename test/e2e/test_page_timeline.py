"""The page's timelines and its map of segments, and the page of a diff."""

import itertools
import json

import pytest

from gating import SOLVER, WORKSPACE, labelled_net, steps
from harness import GPUMEM, SCRIPT, MiB, bare_preload, output_of, report_of, start
from loads import load
from pages import number


def slowly(*words):
    """Each level lasts long enough to be pointed at."""
    return [word for group in words for word in (*group, "sleep", 30)]


def levels(page, **options):
    """The levels that the timeline draws, each once, and where it first does."""
    seen = [(number(lines[1]), x) for x, lines in page.tips(**options)]
    return [next(group) for _, group in itertools.groupby(seen, key=lambda pair: pair[0])]


def test_a_click_picks_a_moment_and_shows_who_held_it(browser, record):
    words = slowly(["alloc", 1000], ["pool", 200], ["alloc", 30], ["free"], ["free_first"])
    page = browser.report(record.script(*words))
    drawn = [(level, x) for level, x in levels(page) if level > 0]
    assert [level for level, _ in drawn] == [1000, 1200, 1230, 1200, 200]
    for (level, x), held in zip(drawn, [[1000], [1000, 200], [1030, 200], [1000, 200], [200]]):
        page.click_timeline(x)
        assert page.moment().startswith(f"{level:,} B held on GPU:0 at ")
        assert [size for (size,) in page.rows("Sites", "bytes")] == held
        assert page.boxes()[0] == ("all", level)


def test_the_keyboard_walks_through_every_change(browser, record):
    page = browser.report(record.script("alloc", 5, "alloc", 70, "free", "alloc", 1))
    page.timeline().focus()
    walked = []
    for key in ["Home", *["ArrowRight"] * 4, "ArrowLeft", "End"]:
        page.tab.keyboard.press(key)
        walked.append(number(page.moment()))
    assert walked == [5, 75, 5, 6, 0, 6, 0]


def test_it_zooms_by_dragging_by_the_wheel_by_keys_and_by_buttons(browser, record):
    page = browser.report(record.script(*slowly(["alloc", 1], ["alloc", 2], ["free"])))
    page.press("Whole run")
    start, whole = page.shown_time()
    assert (start, whole > 0.09) == (0, True)

    def share():
        start, end = page.shown_time()
        return pytest.approx((end - start) / whole, abs=0.03)

    box = page.timeline().bounding_box()
    page.tab.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 60)
    page.tab.mouse.down()
    page.tab.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 60)
    page.tab.mouse.up()
    assert share() == 0.26
    assert page.shown_time()[0] / whole == pytest.approx(0.48, abs=0.03)
    page.tab.keyboard.press("Shift+ArrowLeft")
    assert page.shown_time()[0] / whole == pytest.approx(0.41, abs=0.03)
    for key, wanted in [("0", 1), ("+", 0.5), ("+", 0.25), ("-", 0.5)]:
        page.tab.keyboard.press(key)
        assert share() == wanted
    page.press("Zoom out")
    assert share() == 1
    page.timeline().dispatch_event("wheel", {"deltaY": -200, "ctrlKey": True})
    assert share() == 0.5


def parts_at_highest(page):
    lines = max((lines for _, lines in page.tips()), key=lambda lines: number(lines[1]))
    return {line.partition(" B ")[2]: number(line) for line in lines[2:]}


def test_it_stacks_by_memory_type_as_the_report_splits_the_peak(browser, record):
    capture = labelled_net(record, 1000)
    page = browser.report(capture)
    page.choose("Stack by", "memory type")
    split = {
        name: size for name, size in report_of(capture)["devices"][0]["by_type"].items() if size
    }
    assert split == {
        "parameters": 2000,
        "activations": 200_000,
        "cached": 14_000,
        "working": 300_000,
    }
    assert parts_at_highest(page) == split


def test_it_stacks_by_process_library_and_kind_of_call(browser, tmp_path):
    capture = tmp_path / "capture"
    env = bare_preload(capture, GPUMEM_RUN_ID="both")
    first = start(SCRIPT, "device", 0, "alloc", 1000, "say", "wait", env=env)
    first.stdout.readline()
    second = int(output_of(SCRIPT, "device", 0, "pool", 200, "say", env=env))
    first.communicate()
    page = browser.report(capture)
    for stacking, parts in {
        "process": {f"script (pid {first.pid})": 1000, f"script (pid {second})": 200},
        "library": {"script": 1200},
        "memory type": {"plain allocations": 1000, "stream-ordered pools": 200},
    }.items():
        page.choose("Stack by", stacking)
        assert parts_at_highest(page) == parts
        assert sorted(page.legend()) == sorted(parts)


def test_each_device_has_a_timeline_with_its_steps(browser, record):
    step = ["push", "iteration 7", "push", "forward", "alloc", 50, "sleep", 20, "pop", "pop"]
    page = browser.report(record.script(*step * 3, "device", 1, "alloc", 9, "sleep", 20))
    named = [(number(lines[1]), lines[0].partition(" / ")[2]) for _, lines in page.tips()]
    assert {(50 * count, f"iteration {count} / forward") for count in (1, 2, 3)} <= set(named)
    [x] = [x for level, x in levels(page, device="GPU:1") if level == 9]
    page.click_timeline(x, "GPU:1")
    assert page.moment().startswith("9 B held on GPU:1 at ")


def test_a_pool_shows_in_use_against_reserved_and_its_segments(browser, record):
    words = slowly(["alloc", 1000, "hand_out", 700], ["alloc", 400, "hand_out", 10], ["take_back"])
    capture = record.script(*words)
    pool = report_of(capture)["devices"][0]["in_use"]
    page = browser.report(capture)
    assert page.moment() == "710 B in use on GPU:0 at the peak"
    said = {lines[1] for _, lines in page.tips()}
    assert {"700 B in use, 1,000 B reserved", "700 B in use, 1,400 B reserved"} <= said
    page.choose("Show", "reserved")
    assert page.moment() == "1,400 B reserved on GPU:0 at the peak"

    assert pool["fragmentation"]["largest_free"] == 390
    text = page.tab.inner_text("main")
    assert "710 B was in use of the 1,400 B in 2 segments" in text
    assert "Of the 690 B that was free, the largest piece was 390 B" in text
    first, second = page.tab.get_by_role("group", name="Segments").get_by_role("img").all()
    assert second.bounding_box()["width"] / first.bounding_box()["width"] == pytest.approx(
        2.5, 0.02
    )
    block = second.locator("div").bounding_box()
    assert block["width"] / second.bounding_box()["width"] == pytest.approx(0.7, 0.02)
    first.focus()
    page.tab.keyboard.press("ArrowRight")
    assert "A segment of 1,000 B, with 300 B free." in page.tab.inner_text("main")


@pytest.mark.parametrize(("rounds", "sites"), [(5_000_000, 64), (400_000, 20_000)])
def test_a_long_run_gives_a_small_page_that_has_every_spike(browser, capture, rounds, sites):
    run = load(capture, rounds, sites, 3000)
    page = browser.report(capture)
    assert page.file.stat().st_size < 10 * MiB
    assert f" of {2 * rounds + 14:,} moments" in page.tab.inner_text("main")
    spikes = [(level, x) for level, x in levels(page) if level > 1024 * MiB]
    assert [level for level, _ in spikes] == run.spikes
    page.click_timeline(spikes[2][1])
    assert number(page.moment()) == run.spikes[2]
    page.tab.get_by_label("Search").fill("spike at")
    assert page.rows("Sites", "bytes", "blocks") == [(1324 * MiB, 1)]
    page.tab.get_by_label("Moment", exact=True).select_option(index=1)
    assert number(page.moment()) == run.failures[0]


def test_what_was_dropped_from_a_capture_keeps_its_spikes(browser, capture):
    run = load(capture, 300_000, 64, 100, GPUMEM_MAX_CAPTURE="1MiB")
    page = browser.report(capture)
    assert "were dropped to keep the capture small" in page.top()
    assert number(page.moment()) == max(run.spikes)
    assert page.rows("Sites", "bytes")[0] == (2048 * MiB,)
    spikes = [(level, x) for level, x in levels(page) if level > 1024 * MiB]
    assert list(dict.fromkeys(level for level, _ in spikes)) == run.spikes
    page.click_timeline(spikes[0][1])
    assert page.rows("Sites", "site") == [("(holder not known)",)]
    page.tab.get_by_label("Moment", exact=True).select_option(index=1)
    assert number(page.moment()) == run.failures[0]


def test_a_diff_draws_both_runs_and_the_difference(browser, record):
    old, new = record(SOLVER, 256 * MiB), record(SOLVER, 512 * MiB)
    [device] = json.loads(output_of(GPUMEM, "diff", old, new, "--format", "json"))["devices"]
    peaks = [device["peak"][side] for side in ("before", "after")]
    page = browser.write("diff", old, new)
    assert page.verdict().startswith("The peak of GPU:0 rose by 256 MiB, from ")
    assert f"{WORKSPACE} went from 256 to 512 MiB." in page.top()
    assert f"peak {peaks[0]:,} B → {peaks[1]:,} B, +{256 * MiB:,} B" in page.top()
    assert page.rows("Sites", "site", "old", "new", "change") == [
        (WORKSPACE, 256 * MiB, 512 * MiB, 256 * MiB)
    ]
    assert page.boxes()[-1] == (WORKSPACE, 256 * MiB)
    page.tab.get_by_label("Stretch to the same length").check()
    said = [line for _, lines in page.tips(every=1) for line in lines]
    for side, peak in zip(("old ", "new "), peaks):
        assert max(number(line[4:]) for line in said if line.startswith(side)) == peak


def test_a_diff_shows_rises_and_falls_that_cancel(browser, record):
    old = record.script("alloc", 700, "pool", 100)
    page = browser.write("diff", old / "report.json", record.script("alloc", 500, "pool", 300))
    assert page.verdict() == "No peak has changed."
    assert "A saved report has no timeline" in page.top()
    assert sorted(page.rows("Sites", "change")) == [(-200,), (200,)]
    assert page.boxes()[0] == ("all", 0)
    assert page.flame().locator(".more").count() * page.flame().locator(".less").count() > 0


def test_a_diff_lists_a_large_fall_before_a_small_rise(browser, record):
    old = record.script("alloc", 700, "pool", 100)
    page = browser.write("diff", old, record.script("alloc", 100, "pool", 101))
    assert page.rows("Sites", "change") == [(-600,), (1,)]


def test_a_diff_of_empty_runs_and_of_a_new_device(browser, record):
    empty = record("true")
    assert "No use of GPU memory" in browser.write("diff", empty, empty).verdict()
    page = browser.write("diff", empty, record.script(*steps(5)))
    assert page.marks()[0].startswith("UNRELIABLE")
    assert page.moment() == "+5 B held at the peak of GPU:0"


def test_a_diff_opens_on_what_its_verdict_speaks_of_and_says_what_was_dropped(browser, record):
    old = record.script("alloc", 9000, "churn", 200_000, options=["--max-capture", "1MiB"])
    page = browser.write("diff", old, record.script("alloc", 30_000, "hand_out", 40))
    assert page.moment() == "+20,000 B reserved at the peak of GPU:0"
    assert "The old run's first events were dropped" in page.top()
