"""Budget files: their rules, and the many ways in which people type them."""

import json

import pytest

from gating import SOLVER, check, message, results
from harness import GPUMEM, PROGRAMS, ROOT, MiB, assert_refused, execute, line_of, report_of

WORK = [
    *["push", "load", "alloc", 1000, "pop"],
    *["push", "step", "push", "forward", "alloc", 200, "free", "alloc", 30, "pop", "pop"],
    *["device", 1, "alloc", 5000, "free"],
]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "budget.yaml"


@pytest.fixture
def judge(file):
    def with_budget(run, text, *options, status):
        file.write_text(text)
        return check(run, "--budget", file, *options, status=status)

    return with_budget


def judged(verdict):
    keys = ("device", "scope", "library", "figure", "value", "limit")
    return [tuple(r[key] for key in keys if r[key] is not None) for r in verdict["results"]]


def test_a_devices_rule_takes_the_place_of_the_general_limit(record, judge):
    capture = record.script(*WORK)
    judge(capture, "max_peak: 1200", status=1)
    verdict = judge(capture, "max_peak: 1200\nmax_leak: 1030\ndevices:\n  cuda:1: 5KB", status=0)
    assert judged(verdict) == [
        *[("GPU:0", "peak", 1200, 1200), ("GPU:0", "leaked", 1030, 1030)],
        *[("GPU:1", "peak", 5000, 5000), ("GPU:1", "leaked", 0, 1030)],
    ]
    judge(capture, "max_peak: 1t", "--max-peak", 4999, status=1)
    uuid = report_of(capture)["devices"][1]["uuid"].upper()
    assert message(judge(capture, f"devices: {{{uuid}: 4999}}", status=1)).startswith("GPU:1 peak")


def test_managed_memory_can_be_limited(record, judge):
    capture = record.script("managed", 700, "free")
    assert judge(capture, "devices: {managed: 700, pinned: 0}", status=0)["notes"] == []
    judge(capture, "devices: {Managed: 699}", status=1)


def test_scopes_by_their_path_its_end_or_a_pattern(record, judge):
    budget = """
        scopes:
          forward: {max_peak: 1199, device: GPU:0}
          step: {max_leak: 30, device: 0}
          "l*": {max_leak: 999, device: 0}
    """
    verdict = judge(record.script(*WORK), budget, status=1)
    assert judged(verdict) == [
        ("GPU:0", "step/forward", "peak", 1200, 1199),
        ("GPU:0", "step", "leaked", 30, 30),
        ("GPU:0", "load", "leaked", 1000, 999),
    ]


def test_a_scopes_pool_blocks(record, judge):
    capture = record.script("alloc", MiB, "push", "a", "hand_out", 300, "take_back", "pop")
    judge(capture, "scopes: {a: {max_in_use: 300}}", status=0)
    judge(capture, "scopes: {a: {max_in_use: 299}}", status=1)
    judge(record.script(*WORK), "scopes: {load: {max_in_use: 1t}}", status=3)


def test_libraries_with_or_without_their_ending(record, judge):
    plugin = PROGRAMS / "libfirst_plugin.so"
    capture = record(PROGRAMS / "sites", "plugins", plugin, "first_cache")
    [library] = [
        row
        for row in report_of(capture)["devices"][0]["libraries"]
        if row["library"] == plugin.name
    ]
    for name in (plugin.name, "libfirst_plugin", "*first*"):
        judge(capture, f"libraries: {{'{name}': {library['peak']}, sites: 3MiB}}", status=0)
        verdict = judge(capture, f"libraries: {{'{name}': {{max_leak: 0}}}}", status=1)
        assert judged(verdict) == [("GPU:0", plugin.name, "leaked", library["leaked"], 0)]
    judge(capture, f"libraries: {{sites: {3 * MiB - 1}}}", status=1)


@pytest.mark.parametrize(
    ("rule", "hint"),
    [
        ("devices: {GPU:2: {max_peak: 1%s}}", "the run used GPU:0 and GPU:1"),
        ("scopes: {froward: {max_peak: 1%s}}", "load, step and step/forward"),
        ("libraries: {libcublas: {max_peak: 1%s}}", "the run has script"),
    ],
)
def test_a_rule_that_matches_nothing_is_reported(record, judge, rule, hint):
    capture = record.script(*WORK)
    said = message(judge(capture, "max_peak: 1t\n" + rule % "", status=3))
    assert "matches nothing" in said
    assert hint in said
    [note] = judge(capture, "max_peak: 1t\n" + rule % ", optional: yes", status=0)["notes"]
    assert "matches nothing" in note
    judge(capture, rule % ", optional: true", status=3)


def test_a_scopes_or_librarys_leak_of_managed_memory_counts(record, judge):
    capture = record.script("push", "a", "managed", 700, "pop")
    for rule in ("scopes: {a: {max_leak: %d}}", "libraries: {script: {max_leak: %d}}"):
        judge(capture, rule % 700, status=0)
        assert message(judge(capture, rule % 699, status=1)).startswith("managed")


def test_scopes_that_were_not_recorded_leave_a_rule_unjudged(record, judge):
    verdict = judge(record(PROGRAMS / "steps", "unbalanced"), "scopes: {deep: 1t}", status=3)
    assert "too many scopes" in message(verdict)


def test_an_ignored_leak_is_no_growth(record, judge):
    capture = record(PROGRAMS / "steps", "train", "step", 10, 1000, 1)
    judge(capture, "max_growth: 0\nignore_leaks: [fill_cache]", status=1)
    judge(capture, "max_growth: 0\nignore_leaks: [keep_history]", status=0)


def test_without_stacks_no_library_is_known_to_be_absent(record, judge):
    capture = record.script(*WORK, options=["--stacks", "none"])
    judge(capture, "max_peak: 1t\nlibraries: {libx: {max_peak: 1, optional: true}}", status=3)


@pytest.mark.parametrize(
    "pattern",
    [
        "keep_history",
        "keep_*",
        f"solver.cpp:{line_of('solver.cpp', 'history')}",
        "programs/solver.cpp",
        "solver",
    ],
)
def test_leaks_are_ignored_by_pattern(record, judge, pattern):
    budget = f"max_leak: 0\nignore_leaks: ['{pattern}', history]"
    first, second = judge(record(SOLVER, 1, MiB), budget, status=0)["notes"]
    assert first.endswith(f"'{pattern}' matches 1 MiB of leaks")
    assert second.endswith("'history' matches nothing")


def test_an_ignored_leak_hides_no_other_from_any_gate(record, judge, tmp_path):
    def run(ignored, other):
        return record.script(
            "push",
            "cache",
            "push",
            "fill",
            "alloc",
            ignored,
            "pop",
            "pop",
            "alloc",
            other,
            "alloc",
            9000 - ignored - other,
            "free",
        )

    baseline = ["--baseline", tmp_path / "baseline.json"]
    check(run(500, 10), *baseline, "--update-baseline", status=0)
    judge(run(900, 10), "ignore_leaks: cache", *baseline, "--max-leak", 10, status=0)
    verdict = judge(run(1, 11), "ignore_leaks: cache", *baseline, "--max-leak", 10, status=1)
    assert [result["gate"] for result in results(verdict, "failed")] == ["max-leak", "baseline"]


PLAIN = (
    "max_leak: 2KiB\ndevices:\n  GPU:1:\n    max_peak: 4KiB\nscopes:\n  für:\n    max_peak: 1MiB\n"
)
AS_JSON = {"max_leak": 2048.0, "devices": {"1": {"max_peak": "4k"}}, "scopes": {"für": 1048576}}
SPELLINGS = {
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "CRLF": PLAIN.replace("\n", "\r\n").encode(),
    "CR": PLAIN.replace("\n", "\r").encode(),
    "PowerShell": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": PLAIN.encode("utf-16-le"),
    "letter case": PLAIN.replace("KiB", " kib")
    .replace("GPU", "gpu")
    .replace("max_", "Max-")
    .encode(),
    "spacing": PLAIN.replace("GPU:1", '" /device:GPU : 1 "').replace("KiB", "\u00a0KiB  ").encode(),
    "pasted from a page": PLAIN.replace(" ", "\u00a0").encode(),
    "Latin-1": PLAIN.encode("latin-1"),
    "no colon": PLAIN.replace("GPU:1", "GPU 1").encode(),
    "comments": f"# ours\n---\nschema: gpumem.budget/1  # a\n{PLAIN}libraries:\n...\n".encode(),
    "anchors": (
        "max_leak: 2KiB\ndevices:\n  1: &small {max_peak: 4KiB}\n"
        "scopes:\n  für:\n    <<: *small\n    max_peak: 1MiB\n"
    ).encode(),
    "JSON": json.dumps(AS_JSON, indent="\t").encode(),
    "JSON from PowerShell": ("// ours\n" + json.dumps(AS_JSON, ensure_ascii=False)).encode(
        "utf-16"
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_budget_reads_the_same_however_it_is_typed(record, file, spelling):
    file.write_bytes(SPELLINGS[spelling])
    capture = record.script("push", "für", "alloc", 7, "device", 1, "alloc", 5000, "free", "pop")
    assert judged(check(capture, "--budget", file, status=1)) == [
        *[
            ("GPU:0", "leaked", 7, 2048),
            ("GPU:1", "peak", 5000, 4096),
            ("GPU:1", "leaked", 0, 2048),
        ],
        *[("GPU:0", "für", "peak", 7, MiB), ("GPU:1", "für", "peak", 5000, MiB)],
    ]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        ("\nmax_peek: 1", ["line 2: max_peek: unknown key", "max_peak"]),
        ("scopes:\n  a:\n    max_growth: 1", ["line 3: scopes.a.max_growth: unknown key"]),
        ("devices:\n  0:\n    max_peak: 1,5 GiB", ["line 3: devices.0.max_peak", "ambiguous"]),
        ("devices:\n  0: {max_peak: 1,5 GiB}", ["line 2", "ambiguous"]),
        ('{\n"max_leak": 0,\n"max_peak": "1,5 GiB"\n}', ["line 3: max_peak", "ambiguous"]),
        ('{"max_peak": "1\\u0000"}', ["'1\\x00' is not a size"]),
        ("```yaml\nmax_peak: 1\n```", ["line 1", "at '```yaml'"]),
        ("max_peak: 1.5", ["line 1: max_peak", "'1.5' is not a size"]),
        ("max_peak: 99999999999999999999", ["not a size"]),
        ("max_peak:", ["max_peak: it has no value"]),
        ("max_peak: [1]", ["one value"]),
        ("max_peak:1GiB", ["space after the colon"]),
        ("max_peak: 1\nmax_peak: 2", ["line 2", "appears twice"]),
        ("max_peak: 1\nMAX-PEAK: 2", ["line 2", "given twice"]),
        ("devices:\n  GPU:0: 1\n  cuda:0: 2", ["line 3", "GPU:0 is given twice"]),
        ("devices:\n  CPU:0: 1", ["line 2", "'CPU:0' is not a GPU"]),
        ("devices:\n\tGPU:0: 1", ["line 2", "tabs"]),
        ("scopes:\n  a: {device: 0}", ["line 2", "sets no limit"]),
        ("ignore_leaks:\n  - *cublas*", ["line 2", "quotes"]),
        ("ignore_leaks:\n  - a\n  - {function: b}", ["line 3: ignore_leaks[1]"]),
        ("ignore_leaks: [a]", ["sets no limit"]),
        ("max_peak: 1\n---\nmax_peak: 2", ["line 3", "second document"]),
        ("max_peak: 'open", ["not valid YAML"]),
        ('max_peak: 1\nignore_leaks:\n  - "a\nmax_leak: 0\n', ["line 3", "never closed"]),
        ("Schema: gpumem.budget/2", ["use a newer gpumem"]),
        ("schema: gpumem.report/1", ["is not a gpumem.budget/1"]),
        ("", ["empty"]),
        ("# nothing yet", ["sets no limit"]),
        (",", ["not valid YAML"]),
        ("a: &a [*a]", ["alias"]),
        pytest.param("a: " + "[" * 5000 + "]" * 5000, ["nests deeper"], id="nested"),
        pytest.param(LAUGHS, ["aliases repeat too much"], id="aliases"),
    ],
)
def test_a_bad_budget_is_refused_with_its_place(file, text, causes):
    file.write_text(text)
    result = execute(GPUMEM, "check", ROOT / "test/data/format-2", "--budget", file)
    assert_refused(result, 2, file, *causes)


def test_a_released_budget_still_serves(record):
    verdict = check(
        record.script(*WORK), "--budget", ROOT / "test/data/gates-1/budget.yaml", status=1
    )
    assert message(verdict).startswith("GPU:0 scope step/forward peak is 1,200 bytes")
