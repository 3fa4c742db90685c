"""The manual's way from an out-of-memory error to its line, as a reader follows it."""

from harness import FRAMEWORKS, ROOT, MiB, existing, profile
from pages import number


def test_the_page_names_the_line_that_the_manual_does(browser, capture, tmp_path):
    python, example = existing(FRAMEWORKS / "cu13/bin/python"), ROOT / "examples/train.py"
    file = tmp_path / "report.html"
    run = profile(capture, python, example, gpu="t4", options=["--html", file])
    assert (run.status, "OutOfMemoryError" in run.stderr) == (1, True)
    page, manual = browser.open(file), " ".join((ROOT / "docs/html.md").read_text().split())
    assert f"Line 31 is `{example.read_text().splitlines()[30].strip()}`" in manual
    for said in ("confidence at train.py:31", "by 768 MiB a step"):
        assert said in page.top() and said in manual
    assert page.verdict().endswith("was confidence at train.py:31.")

    [device], steps = run.report["devices"], run.report["steps"]["count"]
    held = sum(site["bytes"] for site in run.report["out_of_memory"][-1]["in_use_holders"])
    assert page.moment() == f"{held:,} B in use on GPU:0 at the failure"
    softmax = 12 * 512 * 32_768 * 4
    assert softmax == 768 * MiB
    largest = page.rows("Sites", "called from", "bytes", "blocks")[0]
    assert largest == ("train at train.py:44", steps * softmax, steps)

    page.choose("Stack by", "memory type")
    lines = max((lines for _, lines in page.tips()), key=lambda lines: number(lines[1]))
    drawn = {line.partition(" B ")[2].replace(" ", "_"): number(line) for line in lines[2:]}
    assert drawn == {name: size for name, size in device["by_type"].items() if size}
