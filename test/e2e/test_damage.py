"""Files that are damaged or too large: a marked report or a clear error, never a wrong figure."""

import json
import random
import resource
import shutil

import pytest

from harness import GPUMEM, ROOT, MiB, assert_refused, execute, report_of

KEPT = ROOT / "test/data/format-4"
KINDS = ["*.log", "*.summary", "capture.json", "run-*", "nvml-*", "symbols-*"]
LATER = [
    ("format-5-packed-2", "*.log"),
    ("format-5-packed-3", "*.log"),
    ("format-5-packed-3", "symbols-*"),
]


def figures(value):
    """Every number that is known, by its place in the report."""
    if isinstance(value, (dict, list)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {(key, *rest): n for key, item in items for rest, n in figures(item).items()}
    return {(): value} if isinstance(value, int) else {}


@pytest.mark.parametrize(("kept", "kind"), [*((KEPT.name, kind) for kind in KINDS), *LATER])
def test_a_cut_or_a_flipped_bit_in_any_file_of_a_finished_capture(tmp_path, kept, kind):
    capture = shutil.copytree(KEPT.with_name(kept), tmp_path / "capture")
    whole = report_of(capture)
    victim = sorted(capture.glob(kind))[0]
    content = victim.read_bytes()
    chance = random.Random(kind)
    digits = [at for at, byte in enumerate(content) if chr(byte).isdigit()]
    noticed = 0
    for attempt in range(60):
        at = chance.choice(digits) if attempt % 3 else chance.randrange(len(content.rstrip(b"\0")))
        flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        victim.write_bytes(flipped if attempt % 4 else content[:at])
        result = execute(GPUMEM, "report", capture, "--format", "json")
        if result.returncode != 0:
            assert_refused(result, 2, victim.name)
            noticed += 1
            continue
        report = json.loads(result.stdout)
        noticed += report != whole
        if report["unreliable"]:
            continue
        used = report.get("nvidia_smi", [{}])[0].get("used")
        if report["findings"] == whole["findings"] and used is not None:
            assert report == whole
        # Names and NVML's samples may be lost, which it says; what is left is right.
        lines = {n for place, n in figures(report).items() if place[-1] == "line"}
        assert lines <= {n for place, n in figures(whole).items() if place[-1] == "line"}
        assert used in (None, whole["nvidia_smi"][0]["used"])
        assert report["devices"][0]["peak"] == whole["devices"][0]["peak"]
    assert noticed >= 15


HUGE = {
    "sparse": (None, "larger than 256 MiB"),
    "endless": (None, "larger than 256 MiB"),
    "deep json": ("[" * 10**6, "nests deeper than 64"),
    "deep yaml": ("a: " + "[" * 10**5 + "]" * 10**5, "nests deeper than 64"),
    "deep block yaml": ("- " * 10**6, "nests deeper than 64"),
    "many values": ("[" + "0," * 10**7, "more than 8 million values"),
    "many keys": ("{" + "".join(f'"{key}":0,' for key in range(20_000)), "more than 10000 keys"),
    "long flow yaml": ("- [" + "0," * 10**7 + "]", "longer than 2 MiB"),
    "aliases": (
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)),
        "aliases repeat too much",
    ),
}


@pytest.mark.parametrize("shape", HUGE)
@pytest.mark.parametrize("reader", ["report", "budget", "model"])
def test_a_file_past_the_limits_is_refused_within_768_mib(tmp_path, reader, shape):
    text, cause = HUGE[shape]
    file = "/dev/zero" if shape == "endless" else tmp_path / "huge"
    if shape != "endless":
        with open(file, "w") as out:
            out.write(text) if text else out.truncate(1 << 40)
    words = {
        "report": ["report", file],
        "budget": ["check", KEPT / "report.json", "--budget", file],
        "model": ["estimate", "--batch", 1, "--model", file],
    }[reader]

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (768 * MiB, 768 * MiB))

    assert_refused(execute(GPUMEM, *words, preexec_fn=cap), 2, file, cause)


def test_a_run_record_that_is_cut_within_its_first_line_is_missed_aloud(tmp_path):
    capture = shutil.copytree(KEPT, tmp_path / "capture")
    [record] = capture.glob("run-*")
    record.write_bytes(record.read_bytes()[:9])
    [reason] = report_of(capture)["reasons"]
    assert record.name in reason
