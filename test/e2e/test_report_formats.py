"""The report as YAML and as Markdown."""

import json

import pytest

from gating import HISTORY, HOSTILE, SOLVER, WORKSPACE, Page, steps
from harness import GPUMEM, ROOT, MiB, output_of, report_of

AWKWARD = [
    *["null", "~", "No", "y", "true", "123", "-5", "0x1f", "1e3", "e3", "1_000", "1:30", ".inf"],
    *[
        "2026-01-01",
        "a: b",
        "a #b",
        "- a",
        "a:",
        " lead",
        "trail ",
        "<<",
        "=",
        "*a",
        "&a",
        "!a",
        "%a",
    ],
    *["[a]", "{a}", "a, b", "'", '"', "\\", "\\ud83d", "---", "tab\t", "line\nbreak", "\r", "\x7f"],
    *["\x85", "\xa0", "für", "\u2028", "\ufeff", "\ufffe", "\U0001f600", b"\xff\xfe", "x " * 400],
]


def converted(run, form):
    return output_of(GPUMEM, "report", run, "--format", form)


@pytest.fixture(params=["names", "format-1", "format-2"])
def run(request, record):
    if request.param != "names":
        return ROOT / "test/data" / request.param / "report.json"
    scopes = [word for name in AWKWARD + HOSTILE for word in steps(5, name=name)]
    return record.script(
        "alloc", MiB, "hand_out", 9, *scopes, *steps(9, 5), "try", 1 << 50, "chdir", "."
    )


def test_json_and_yaml_read_back_to_the_same_report(run, tmp_path):
    texts = {form: converted(run, form) for form in ("json", "yaml", "text", "markdown")}
    for form in ("json", "yaml"):
        (saved := tmp_path / "saved").write_text(texts[form])
        assert {other: converted(saved, other) for other in texts} == texts


def test_another_reader_and_writer_of_yaml_agree(run, tmp_path):
    import yaml

    report = json.loads(converted(run, "json"))
    text = converted(run, "yaml")
    assert text.isascii()
    assert yaml.safe_load(text) == report
    saved = tmp_path / "saved.yaml"
    saved.write_bytes(yaml.safe_dump(report).replace("\n", "\r\n").encode("utf-16"))
    assert report_of(saved) == report


def test_markdown_has_the_figures_and_the_holders(record):
    page = Page(converted(record(SOLVER, 256 * MiB, 5 * MiB), "markdown"))
    overview = dict(zip(*page.rows[:2]))
    assert [overview[key] for key in ("device", "peak", "leaked")] == ["GPU:0", "2 GiB", "5 MiB"]
    sites = {row[3].partition(" < ")[0]: row[:3] for row in page.rows if len(row) == 4}
    assert (sites[WORKSPACE], sites[HISTORY]) == (["256 MiB", "12%", "1"], ["5 MiB", "100%", "1"])
    assert "SIMULATED" in page.text


def test_markdown_says_what_went_wrong(record):
    assert "UNRELIABLE: no CUDA use" in Page(converted(record("true"), "markdown")).text
    assert "Out of memory" in Page(converted(record.script("try", 1 << 50), "markdown")).text


@pytest.mark.parametrize("name", [*HOSTILE, "1. item", "--- x", "# title", "> quote"])
def test_names_stay_text_in_markdown(record, name):
    page = Page(converted(record.script("push", name[:75], "alloc", 5, "pop"), "markdown"))
    page.assert_is_text(name[:75].strip())
    assert page.rows[-1][-1] == name[:75].strip()
