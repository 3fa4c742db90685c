"""The report of a job with more ranks than fit on a screen."""

import re

import pytest

from harness import (
    GPUMEM,
    SCRIPT,
    MiB,
    assert_refused,
    bare_preload,
    execute,
    output_of,
    profile,
    report_of,
    text_of,
)


def record(capture, ranks, steps_of):
    """Sixteen ranks have a card each; more take turns on them."""
    for rank in range(ranks):
        env = bare_preload(capture, "t4x16", RANK=rank, GPUMEM_RUN_ID="job")
        execute(SCRIPT, "device", rank % 16, *steps_of(rank), env=env)
    return text_of(capture)


def hold(*named):
    taken = [word for name, size in named for word in ("push", name, "alloc", size, "pop")]
    return taken + ["free"] * len(named)


def rows_of(text):
    """Each group's count, and its ranks."""
    rows = re.findall(r"^  +([\d,]+)  .*% of 14.7 GiB +(.*)", text, re.M)
    return [(int(count), " ".join(ranks.split())) for count, ranks in rows]


def words_of(text):
    return " ".join(text.split())


def test_it_leads_with_the_outlier_and_the_site_that_makes_it_one(capture):
    def steps(rank):
        extra = [("evaluation", 300 * MiB)] if rank == 5 else []
        return hold(("model", (1000 if rank < 12 else 600) * MiB + rank * 512), *extra)

    text = record(capture, 16, steps)
    assert "OUTLIER: rank 5 (GPU:5) peaks at 1.27 GiB, 300.0 MiB more than rank 6" in words_of(text)
    assert re.search(r"differ most\n +300 MiB +0 B +\+300 MiB .*scope evaluation\n\n", text)
    assert rows_of(text) == [(1, "5"), (11, "0-4, 6-11"), (4, "12-15")]
    assert text.count("\n") <= 24
    assert "OUTLIER: rank 5" in output_of(GPUMEM, "report", capture, "--format", "markdown")
    assert len(report_of(capture)["processes"]) == 16

    [process] = report_of(capture, "--rank", 5)["processes"]
    assert (process["rank"], process["devices"][0]["peak"]) == (5, 1300 * MiB + 5 * 512)
    assert "Held at the peak" in text_of(capture, "--rank", 5)
    assert_refused(execute(GPUMEM, "report", capture, "--rank", 16), 2, "no rank 16", "0 to 15")
    assert_refused(execute(GPUMEM, "report", capture, "--rank", "x"), 2, "'x' is not a rank")


def test_the_page_has_the_groups_and_charts_only_the_cards_that_stand_for_them(browser, capture):
    extra = {5: [("<b>evaluation", 300 * MiB)]}
    record(capture, 16, lambda rank: hold(("model", 1000 * MiB + rank), *extra.get(rank, [])))
    page = browser.report(capture)
    assert "OUTLIER: rank 5 (GPU:5)" in page.top() and "scope <b>evaluation" in page.top()
    assert page.rows("Groups of ranks", "count", "ranks") == [(1, "5"), (15, "0-4, 6-15")]
    assert page.moment() == f"{1300 * MiB + 5:,} B held on GPU:5 at the peak"
    # Rank 8 is the middle one of the others.
    assert {device for (device,) in page.rows("Scopes", "device")} == {"GPU:5", "GPU:8"}
    assert page.tab.get_by_role("group", name="Peak of").count() == 2
    assert len(page.rows("Processes", "peak")) == 16


def test_the_page_names_the_card_of_each_pool_that_it_maps(browser, capture):
    sizes = {11: 8 * MiB}
    record(capture, 16, lambda rank: ["alloc", sizes.get(rank, 2 * MiB), "hand_out", MiB])
    assert browser.report(capture).tab.get_by_role("option", name="GPU:11, rank 11").count() == 1


@pytest.mark.parametrize(
    ("odd", "said", "row"),
    [
        (["alloc", MiB, "try", 1 << 40, "exit", 1], "ran OUT OF MEMORY asking for 1 TiB", "OUT OF"),
        (["alloc", MiB, "kill", 9], "It FAILED.", "FAILED"),
        (["push", "step", "alloc", MiB, "pop"] * 12, "It GROWS by 1 MiB a step", "GROWS"),
    ],
)
def test_a_rank_in_trouble_comes_before_one_that_is_only_large(capture, odd, said, row):
    def steps(rank):
        return odd if rank == 7 else hold(("model", (900 if rank == 2 else 100) * MiB))

    text = record(capture, 10, steps)
    assert "OUTLIER: rank 7" in text and said in words_of(text)
    assert rows_of(text)[0][1].startswith(f"7 {row}")
    assert rows_of(text)[1:] == [(1, "2"), (8, "0-1, 3-6, 8-9")]


def test_ranks_that_are_alike_have_no_outlier(capture):
    text = record(capture, 9, lambda rank: hold(("model", 1000 * MiB + rank * MiB)))
    assert "All 9 are alike. The highest is rank 8" in text
    assert rows_of(text) == [(9, "0-8")]


def test_a_rank_that_takes_less_is_the_outlier_if_none_takes_more(capture):
    text = record(capture, 9, lambda rank: hold(*[("model", MiB), ("data", MiB)][: 1 + (rank > 0)]))
    assert "OUTLIER: rank 0 (GPU:0) peaks at 1 MiB, 1 MiB less than" in text
    assert re.search(r"0 B +1 MiB +-1 MiB .*scope data", text)


def test_ranks_that_all_differ_still_fit_on_a_screen_and_are_all_counted(capture):
    text = record(capture, 40, lambda rank: hold(("model", (10 + rank) * MiB)))
    assert "OUTLIER: rank 39" in text and text.count("\n") <= 24
    assert sum(count for count, _ in rows_of(text)) == 40


def test_the_last_run_of_a_large_job_saves_the_report_of_every_rank(capture):
    def run(rank):
        env = {"SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0, "SLURM_PROCID": rank}
        steps = [SCRIPT, "device", 0, "alloc", (100 - rank) * MiB]
        if 0 < rank < 64:
            return execute(*steps, env=bare_preload(capture, "t4", **env))
        return execute(GPUMEM, "run", "--simulate", "t4", "-o", capture, *steps, env=env)

    last = [run(rank) for rank in range(65)][-1]
    assert last.returncode == 0
    assert len(report_of(capture / "report.json")["processes"]) == 65


def test_a_gate_gives_only_the_highest_of_very_many_passes(capture):
    sizes = [
        word for rank in range(16) for word in ("device", rank, "alloc", (1 + rank) * MiB, "free")
    ]
    scopes = [word for name in "abcde" for word in ("push", name, *sizes, "pop")]
    profile(capture, SCRIPT, *scopes, gpu="t4x16")
    (budget := capture.parent / "budget.yaml").write_text("scopes: {'*': 1GiB}")
    lines = output_of(GPUMEM, "check", capture, "--budget", budget).splitlines()
    [passed] = [line for line in lines if line.startswith("passed")]
    assert "GPU:15 scope a peak is 16 MiB" in passed and "highest of 80" in passed
