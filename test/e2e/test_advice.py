"""Advice for programs that allocate by themselves, and how large a card they need."""

import json
import re
import shutil
import sys

import pytest

from harness import (
    GPUMEM,
    HARDWARE,
    SCRIPT,
    SOURCES,
    MiB,
    assert_refused,
    execute,
    findings,
    line_of,
    nvcc,
    output_of,
    profile,
    report_of,
    text_of,
)
from pages import number

SOURCE = "wasteful.cu"
SMALL = 40 * MiB + 24
PATTERNS = {
    "never_used": ("none", SMALL),
    "allocated_early": ("none", SMALL),
    "freed_late": ("none", SMALL),
    "idle_across_peak": ("time", SMALL),
    "allocated_every_step": ("none", 4 * SMALL),
}
ADVISE = ["--advise"]


@pytest.fixture(scope="module")
def wasteful(tmp_path_factory):
    target = ["-arch=native"] if HARDWARE else []
    return nvcc(tmp_path_factory.mktemp("wasteful"), SOURCE, "-g", *target)


def peak(run):
    return run.sound()["devices"][0]["peak"]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pattern_is_found_and_priced_to_the_byte(gpu, wasteful, pattern, tmp_path):
    run = gpu.profile(wasteful, pattern, options=ADVISE)
    card = "h100" if gpu.simulated else None
    cured = profile(tmp_path / "cured", wasteful, pattern, "cured", gpu=card, options=ADVISE)
    item = run.report["advice"][0]
    assert (item["kind"], item["figure"], (item["cost"], item["saves"])) == (
        pattern,
        "peak",
        PATTERNS[pattern],
    )
    assert item["saves"] == peak(run) - peak(cured)
    assert f"{SOURCE}:{line_of(SOURCE, pattern)}" in item["message"]
    assert "no use seen" in item["message"] and "unsafe if" in item["message"]
    assert cured.report["advice"] == []


def test_a_saving_allows_for_the_peak_moving_elsewhere(gpu, wasteful):
    [item] = gpu.profile(wasteful, "second_peak", options=ADVISE).sound()["advice"]
    assert (item["kind"], item["saves"], item["site"]["bytes"]) == ("freed_late", 5 * MiB, SMALL)


@pytest.mark.parametrize("pattern", ["stored_pointer", "texture"])
def test_a_buffer_whose_address_is_stored_gets_no_advice(gpu, wasteful, pattern):
    assert gpu.profile(wasteful, pattern, options=ADVISE).sound()["advice"] == []


def test_a_graphs_launch_may_use_any_buffer(gpu, wasteful):
    report = gpu.profile(wasteful, "graph", options=ADVISE).sound()
    assert [item["kind"] for item in report["advice"]] == ["idle_across_peak"]
    assert "arguments of 1 launch are not known" in findings(report, "no_advice")[0]["message"]


@pytest.mark.parametrize(
    "options",
    [
        ["-gencode=arch=compute_75,code=compute_75"],
        ["-gencode=arch=compute_90,code=sm_90", "--compress-mode=speed", "-Xfatbin=-compress-all"],
    ],
    ids=["ptx-in-zstd", "cubin-in-lz4"],
)
def test_the_simulator_reads_parameters_from_packed_code(capture, tmp_path, options):
    program = nvcc(tmp_path, SOURCE, *options)
    assert profile(tmp_path / "array", program, "array", options=ADVISE).sound()["advice"] == []
    run = profile(capture, program, "freed_late", options=ADVISE)
    assert [(item["kind"], item["saves"]) for item in run.report["advice"]] == [
        ("freed_late", SMALL)
    ]


def test_without_advise_the_report_says_how_to_get_it(capture, wasteful):
    report = profile(capture, wasteful, "freed_late").sound()
    assert (report["advice"], report["advised"], report["devices"][0]["needs"]) == ([], False, None)
    assert "Fits: the peak is 136.0 MiB; the card has 79.2 GiB.\nFor more" in text_of(capture)


def test_ffmpeg_and_numba_get_no_advice_to_free_what_they_use(capture, tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    frames = ["-f", "lavfi", "-i", "testsrc=size=1920x1080", "-frames:v", "5"]
    scale = "format=nv12,hwupload_cuda,scale_cuda=1280:720,hwdownload,format=nv12"
    run = profile(
        capture, "ffmpeg", "-v", "error", *frames, "-vf", scale, "-f", "null", "-", options=ADVISE
    )
    assert run.sound()["advice"] == []
    # Its one kernel takes all three arrays.
    numba = profile(tmp_path / "numba", sys.executable, SOURCES / "numba_user.py", options=ADVISE)
    assert (numba.sound()["advice"], numba.report["findings"]) == ([], [])


def test_a_failure_gives_the_command_that_finds_out_what_is_missing(capture, wasteful, tmp_path):
    failed = profile(capture, wasteful, "too_large", gpu="t4")
    assert failed.status == 1
    [command] = re.findall(r"^  gpumem (run .*)", text_of(capture), re.MULTILINE)
    assert command == f"run --simulate t4 --past-oom --advise -- {wasteful} too_large"
    assert command in failed.stderr

    result = execute(GPUMEM, "run", "-o", tmp_path / "past", *command.split()[1:])
    [device] = report_of(tmp_path / "past")["devices"]
    # Each buffer takes whole pages of 2 MiB, and the card's context 105 MiB.
    assert (result.returncode, device["needs"]) == (0, (7000 + 6002 + 10000 + 105) * MiB)
    plan = device["plan"]
    assert [item["kind"] for item in plan["items"]] == ["freed_late", "never_used"]
    assert (plan["needs"], plan["fits"], plan["saves"]) == (10105 * MiB, True, 13000 * MiB + 5)
    text = text_of(tmp_path / "past")
    assert "\nNeeds 22.6 GiB; the card has 14.7 GiB.\n1. saves " in text
    assert re.search(r"With \d and \d together it needs 9.87 GiB, and fits.", text)


@pytest.mark.parametrize(("share", "status"), [(1, 0), (0.98, 1)])
def test_it_finishes_on_a_card_of_the_size_that_it_needs(
    capture, wasteful, tmp_path, share, status
):
    past = profile(capture, wasteful, "too_large", gpu="t4", options=["--past-oom"])
    needs = past.report["devices"][0]["needs"]
    ballast = 81079 * MiB - 527 * MiB + 105 * MiB - int(share * needs)
    ballast -= ballast % (2 * MiB)
    assert profile(tmp_path / "smaller", wasteful, "too_large", ballast).status == status


def test_a_run_past_the_cards_end_never_passes_a_gate(capture, tmp_path):
    gates = ["--past-oom", "--max-peak", "1GiB"]
    assert profile(capture, SCRIPT, "device", 0, "alloc", MiB, options=gates).status == 3
    result = execute(GPUMEM, "check", capture / "report.json", "--max-peak", "1GiB")
    assert (result.returncode, "--past-oom" in result.stdout) == (3, True)
    baseline = ["--baseline", tmp_path / "baseline.json", "--update-baseline"]
    assert execute(GPUMEM, "check", capture, *baseline).returncode == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [([], "needs --simulate"), (["--simulate", "t4", "--limit", "1GiB"], "--limit sets one")],
)
def test_past_oom_is_refused_where_it_has_no_meaning(capture, options, cause):
    result = execute(GPUMEM, "run", "-o", capture, "--past-oom", *options, SCRIPT)
    assert_refused(result, 125, cause)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("Tesla T4", "t4"),
        ("NVIDIA L4", "l4"),
        ("NVIDIA L40S", "l40s"),
        ("NVIDIA A10", "a10"),
        ("NVIDIA A100-SXM4-40GB", "a100-40gb"),
        ("NVIDIA A100 80GB PCIe", "a100-80gb"),
        ("NVIDIA GeForce RTX 4090", "rtx4090"),
        ("NVIDIA GeForce GTX 1080", "h100"),
    ],
)
def test_after_a_real_failure_the_command_names_a_like_card(capture, wasteful, name, key):
    report = profile(capture, wasteful, "too_large", gpu="t4").report
    report["simulated"], report["devices"][0]["name"] = None, name
    (capture / "real.json").write_text(json.dumps(report))
    assert f"gpumem run --simulate {key} --past-oom" in text_of(capture / "real.json")


def test_markdown_begins_with_the_answer(capture, wasteful):
    profile(capture, wasteful, "freed_late", options=ADVISE)
    lines = output_of(GPUMEM, "report", capture, "--format", "markdown").splitlines()
    first = next(at for at, line in enumerate(lines) if line.startswith("**Fits: "))
    assert first < 8 and lines[first + 2].startswith("1. **Saves 40.0 MiB:** The 40.0 MiB that is")


def test_selecting_an_item_draws_the_timeline_as_it_would_be(browser, capture, wasteful):
    before = peak(profile(capture, wasteful, "freed_late", options=ADVISE))
    page = browser.report(capture)
    assert "Fits: the peak is" in page.top()
    item = page.tab.get_by_role("button", name=re.compile(f"^1. saves {SMALL:,} B"))
    item.click()
    assert page.legend()[-1] == f"with 1: peak {before - SMALL:,} B"
    page.choose("Axis", "event order")
    levels = [(number(lines[1]), number(lines[2])) for _, lines in page.tips()]
    assert max(levels) == (before, before - SMALL)
    # Of its four changes the second begins the peak, so that takes a fifth of the width.
    assert 0.15 < levels.count(max(levels)) / len(levels) < 0.25
    item.click()
    assert not page.legend()[-1].startswith("with")


def test_a_block_that_idles_between_the_rounds_of_a_loop(capture, wasteful):
    [item] = profile(capture, wasteful, "idle_across_peak", options=ADVISE).sound()["advice"]
    assert re.search(r"from line \d+ until that runs again, across the peak", item["message"])
