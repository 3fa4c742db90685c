"""Growth is seen in any loop, process and memory, and nothing else is taken for it."""

import sys
import textwrap

import pytest

from gating import check, message
from harness import PYTHON_PATH, SCRIPT, MiB, kinds, report_of, text_of

PRELUDE = """
import random
from contextlib import nullcontext
from driver_api import allocate, allocate_managed, free, hand_out, spike, take_back
from gpumem import scope

MiB, kept = 1 << 20, []
random.seed(1)

def keep(size): kept.append(allocate(size))

def release(blocks):
    while blocks: free(blocks.pop())

def loop(name, count):
    for index in range(count):
        with scope(name) if name else nullcontext():
            spike(MiB)
            yield index

def run(name, count):
    for _ in loop(name, count): pass
"""


@pytest.fixture
def job(record, tmp_path):
    """Runs each piece of code as a process of its own, one after another."""

    def run(*codes, options=()):
        lines = []
        for number, code in enumerate(codes):
            file = tmp_path / f"job{number}.py"
            file.write_text(PRELUDE + textwrap.dedent(code))
            lines.append(f"{sys.executable} -S {file}")
        return record("sh", "-c", " && ".join(lines), env=PYTHON_PATH, options=options)

    return run


def planted(code, file="job0.py"):
    """Where the line that ends with `# leak` is."""
    lines = (PRELUDE + textwrap.dedent(code)).splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith("# leak")]
    return file, number


def failure(capture, *gates):
    verdict = check(capture, *(gates or ("--max-growth", 0)), status=1)
    [result] = [result for result in verdict["results"] if result["outcome"] == "failed"]
    return result


def places(result):
    stack = result["holders"][0]["stack"]
    return {(frame["file"].rpartition("/")[2], frame["line"]) for frame in stack if frame["file"]}


LEAKS = {
    "in an evaluation after training": (
        """
        run("train_step", 12)
        for _ in loop("eval_step", 30): keep(8 * MiB)  # leak
        release(kept)
        """,
        "30 calls of the scope eval_step",
    ),
    "in an evaluation before training": (
        """
        for _ in loop("validate", 8): keep(8 * MiB)  # leak
        run("step", 12)
        """,
        "8 calls of the scope validate",
    ),
    "in an evaluation in the midst of training": (
        """
        with scope("main"):
            run("step", 10)
            for _ in loop("score", 9): keep(8 * MiB)  # leak
            run("step", 10)
        """,
        "9 calls of the scope main/score",
    ),
    "in the last of a hundred loops": (
        """
        for number in range(100): run(f"stage {number}", 12)
        for _ in loop("final", 10): keep(8 * MiB)  # leak
        """,
        "10 calls of the scope final",
    ),
    "in the first of two loops": (
        """
        for _ in loop("render", 10): keep(8 * MiB)  # leak
        run("export", 30)
        """,
        "10 calls of the scope render",
    ),
    "in an unmarked loop after the steps": (
        """
        run("step", 12)
        for _ in loop(None, 20): keep(8 * MiB)  # leak
        """,
        "20 repeats of an allocation",
    ),
    "beside a site that shrinks": (
        """
        prefetched = [allocate(16 * MiB) for _ in range(12)]
        for _ in loop("step", 12):
            free(prefetched.pop())
            keep(8 * MiB)  # leak
        """,
        "12 calls of the scope step",
    ),
    "outside a pool that is flat": (
        """
        arena = allocate(64 * MiB)
        for _ in loop("step", 12):
            hand_out(arena, 4096), take_back(arena)
            keep(8 * MiB)  # leak
        """,
        "12 calls of the scope step",
    ),
    "in a pool, with no markers": (
        """
        arena = allocate(256 * MiB)
        for n in loop(None, 12): hand_out(arena + n * 8 * MiB, 8 * MiB)  # leak
        """,
        "12 repeats of an allocation",
    ),
    "in managed memory": (
        """
        run("step", 12)
        for _ in loop("eval", 12): allocate_managed(8 * MiB)  # leak
        """,
        "12 calls of the scope eval",
    ),
    "with each plan of a program that marks nothing": (
        """
        weights = [allocate(4 * MiB) for _ in range(40)]
        for _ in range(15):
            for stage in range(7): spike(random.randrange(1, MiB))
            keep(8 * MiB)  # leak
        release(weights)
        """,
        "15 repeats of an allocation",
    ),
    "in a loop that does nothing else": (
        "for _ in range(10): keep(8 * MiB)  # leak",
        "10 repeats of an allocation",
    ),
    "that begins late": (
        """
        for n in loop("step", 40):
            if n > 30: keep(8 * MiB)  # leak
        """,
        "40 calls of the scope step",
    ),
    "in a buffer that is made larger": (
        """
        for n in loop("step", 12):
            release(kept)
            keep((n + 1) * 8 * MiB)  # leak
        """,
        "12 calls of the scope step",
    ),
}


@pytest.mark.parametrize("where", LEAKS)
def test_a_leak_fails_and_names_its_line_and_its_loop(job, where):
    code, steps = LEAKS[where]
    result = failure(job(code))
    assert (result["value"], f"(over {steps}" in result["message"]) == (8 * MiB, True)
    assert planted(code) in places(result)


def test_an_unmarked_loop_is_named_by_more_than_a_wrapper(job):
    code = "for _ in range(20): kept.append(allocate(8 * MiB))  # leak"
    loop = failure(job(code))["message"].partition("(over ")[2]
    assert loop.startswith("20 repeats of an allocation in allocate at driver_api.py:")
    assert loop.endswith(" < <module> at {}:{})".format(*planted(code)))


@pytest.mark.parametrize("where", ["beside a site that shrinks", "outside a pool that is flat"])
def test_a_leak_is_seen_without_stacks(job, where):
    assert failure(job(LEAKS[where][0], options=["--stacks", "none"]))["value"] == 8 * MiB


def test_a_leak_is_seen_beside_blocks_of_its_own_site_that_shrink(job):
    code = """
        prefetched = [allocate(16 * MiB) for _ in range(20)]
        for _ in loop(None, 20): free(prefetched.pop()), keep(8 * MiB)
    """
    assert failure(job(code, options=["--stacks", "none"]))["value"] == 8 * MiB


def test_without_stacks_a_size_that_two_loops_share_does_not_make_them_one(job):
    code = """
        for _ in range(48): spike(random.randrange(1, 9) * MiB), keep(4096)
        run(None, 40)
    """
    assert failure(job(code, options=["--stacks", "none"]))["value"] == 4096


@pytest.mark.parametrize(("last_line", "status"), [("spike(8 * MiB)", 0), ("keep(8 * MiB)", 1)])
def test_the_last_of_a_hundred_unmarked_loops_is_judged(job, last_line, status):
    code = f"""
        for number in range(100):
            for _ in range(40): spike(MiB + 512 * number)
        for _ in loop(None, 10): {last_line}
    """
    check(job(code), "--max-growth", 0, status=status)


def test_a_second_process_with_no_steps_is_judged(job):
    code = "for _ in loop(None, 10): keep(MiB)  # leak"
    result = failure(job('run("step", 12)', code))
    assert (result["value"], planted(code, "job1.py") in places(result)) == (MiB, True)


CLEAN = {
    "a model built in a loop": """
        for _ in loop("layer", 32): keep(4 * MiB)
        run("step", 10)
    """,
    "a model built in a loop, and nothing marked": """
        for _ in range(32): keep(4 * MiB)
        run(None, 10)
    """,
    "a model built in a loop that repeats more than the work": """
        for _ in range(32):
            with scope("layer"): keep(4 * MiB)
        run("render", 10)
        release(kept)
    """,
    "a copy of the model made at the end": """
        run("step", 10)
        for _ in range(32): keep(4 * MiB)
        release(kept)
    """,
    "a cache that fills for most of the run": """
        for n in loop("step", 30):
            if n < 24: keep(MiB)
    """,
    "a cache that fills, and nothing marked": """
        for n in loop(None, 30):
            if n < 20: keep(2 * MiB)
    """,
    "a cache that fills beside batches that vary, and nothing marked": """
        for n in range(60):
            spike(random.randrange(1, 9) * MiB)
            if n < 30: keep(4096)
    """,
    "a cache that evicts": """
        for _ in loop("step", 60):
            keep(random.randrange(MiB, 2 * MiB))
            if len(kept) > 35: free(kept.pop(0))
    """,
    "a cache whose misses have a range": """
        seen = set()
        for _ in range(200):
            run("step", 1)
            if (shape := random.randrange(30)) not in seen:
                with scope("plan"): seen.add(shape), keep(MiB)
    """,
    "a level that wobbles": """
        for _ in loop("step", 50):
            release(kept), keep(random.randrange(1, 64 * MiB))
    """,
    "a cache for each request, longer each time": """
        for tokens in (10, 20, 40):
            for _ in loop("decode_step", tokens): keep(MiB)
            release(kept)
    """,
    "an evaluation's results, given back before the program goes on": """
        run("step", 10)
        for _ in loop("eval_step", 20): keep(MiB)
        release(kept)
        run("step", 10)
    """,
    "a short second process": ('run("step", 12)', "keep(MiB), keep(2 * MiB)"),
}


@pytest.mark.parametrize("what", CLEAN)
def test_what_is_bounded_passes(job, what):
    codes = CLEAN[what] if isinstance(CLEAN[what], tuple) else [CLEAN[what]]
    capture = job(*codes)
    assert "growth a step is 0 B" in message(check(capture, "--max-growth", 0, status=0))
    assert "GROW" not in text_of(capture)


UNCLEAR = {
    "a hundred loops that each fill a cache": (
        """
        for number in range(100):
            for index in loop(f"stage {number}", 12):
                if index == 0: keep(MiB)
        """,
        "more than 64 loops kept memory",
    ),
    "weights loaded through a buffer": (
        "for _ in loop(None, 32): keep(4 * MiB)\nrelease(kept)",
        "may be a leak or the program's set-up",
    ),
    "an evaluation of four steps": (
        'run("step", 10)\nfor _ in loop("eval_step", 4): keep(MiB)',
        "4 calls of the scope eval_step, and a trend takes six",
    ),
    "buffers that are only allocated and freed": (
        "for _ in range(32): keep(4 * MiB)\nrelease(kept)",
        "six steps",
    ),
}


@pytest.mark.parametrize("what", UNCLEAR)
def test_what_cannot_be_told_is_not_judged(job, what):
    code, why = UNCLEAR[what]
    assert why in message(check(job(code), "--max-growth", 0, status=3))


@pytest.mark.parametrize("marker", [["push", "step"], []])
def test_a_leak_in_the_dropped_part_of_a_log_does_not_pass(record, marker):
    leaking = [*marker, "alloc", MiB, *["pop"][: len(marker)]] * 12
    later = ["push", "eval_step", "churn", 10, "pop"] * 10
    words = [*leaking, "churn", 200_000, *later]
    capture = record.script(*words, options=["--max-capture", "1MiB"])
    assert set(kinds(report_of(capture))) == {
        "thinned",
        "layers_incomplete" if marker else "left_out",
    }
    assert "raise --max-capture" in message(check(capture, "--max-growth", 0, status=3))


def test_a_thinned_run_that_kept_nothing_passes(record):
    words = ["alloc", MiB, *["push", "step", "churn", 2000, "pop"] * 100]
    capture = record(SCRIPT, "device", 0, *words, options=["--max-capture", "1MiB"])
    assert kinds(report_of(capture)) == ["layers_incomplete", "thinned"]
    check(capture, "--max-growth", 0, status=0)


def test_each_loop_has_its_own_rate_and_ignoring_one_leaves_the_other(job, tmp_path):
    capture = job("""
        def history(): keep(2 * MiB)
        def outputs(): keep(8 * MiB)
        for _ in loop("step", 12): history()
        for _ in loop("eval_step", 9): outputs()
    """)
    [device] = report_of(capture)["devices"]
    [slower] = device["also_growing"]
    assert (device["growth_per_step"], slower["growth_per_step"]) == (8 * MiB, 2 * MiB)
    assert "ALSO GROWS by 2 MiB a step (12 calls of the scope step)" in text_of(capture)
    check(capture, "--max-growth", "8MiB", status=0)
    budget = tmp_path / "budget.yaml"
    budget.write_text("max_growth: 0\nignore_leaks: [outputs]")
    assert failure(capture / "report.json", "--budget", budget)["value"] == 2 * MiB


def test_a_leak_from_a_new_site_at_every_step_names_its_line(job):
    code = """
        for n in loop("step", 12):
            with scope(f"file {n}"): keep(MiB)  # leak
    """
    result = failure(job(code))
    assert (result["value"], planted(code) in places(result)) == (MiB, True)
