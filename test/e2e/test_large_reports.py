"""Reports with many stacks: whatever gpumem writes it reads, and the compact form loses nothing."""

import json
import resource
import subprocess

import pytest

from harness import GPUMEM, ROOT, MiB, assert_refused, execute, output_of, report_of
from loads import load

KEPT = ROOT / "test/data/format-4/report.json"
# A file of this size or more is read in pieces.
LONG = 16 * MiB


def capped(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (size, size))}


def saved(run, form, file):
    output_of(GPUMEM, "report", run, "--format", form, "-o", file)
    return file


def compact_of(run, **options):
    return output_of(GPUMEM, "report", run, "--format", "compact", **options)


def expanded(compact):
    """The manual's way from the compact form to the whole one."""
    frames, stacks = compact.pop("frames"), compact.pop("stacks")

    def whole(value):
        if isinstance(value, list):
            return [whole(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: [frames[number] for number in stacks[item]] if key == "stack" else whole(item)
            for key, item in value.items()
        }

    return whole(compact) | {"schema": "gpumem.report/1"}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return load(tmp_path_factory.mktemp("large") / "capture", 9000, 6000, 6000).capture


@pytest.fixture(scope="module")
def long_json(capture):
    file = saved(capture, "json", capture.with_name("long.json"))
    assert file.stat().st_size > LONG
    return file


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_the_compact_form_has_all_of_a_released_report(tmp_path, version):
    original = ROOT / f"test/data/format-{version}/report.json"
    file = saved(original, "compact", tmp_path / "compact.json")
    compact = json.loads(file.read_text())
    assert compact["schema"] == "gpumem.compact-report/1"
    assert expanded(compact) == report_of(file) == json.loads(original.read_text())


def test_the_compact_form_serves_as_a_run_and_as_a_baseline(record, tmp_path):
    old = saved(record.script("alloc", 500), "compact", tmp_path / "old.json")
    new = saved(record.script("alloc", 900), "compact", tmp_path / "new.json")
    [device] = json.loads(output_of(GPUMEM, "diff", old, new, "--format", "json"))["devices"]
    assert [(site["before"], site["after"]) for site in device["at_peak"]] == [(500, 900)]
    assert execute(GPUMEM, "check", new, "--baseline", old).returncode == 1
    assert execute(GPUMEM, "check", old, "--baseline", new).returncode == 0


def test_the_compact_form_of_many_stacks_is_a_tenth(capture, long_json):
    text = compact_of(capture)
    assert len(text) < long_json.stat().st_size / 10
    assert expanded(json.loads(text)) == json.loads(long_json.read_text())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.pop("frames"), "$.frames is missing"),
        (lambda file: file["stacks"].clear(), "stack is not the number of one of the file's 0"),
        (lambda file: file["stacks"][1].append(-1), '"frames"'),
        (lambda file: file["stacks"].insert(0, 5), "$.stacks[0] is not a list"),
        (lambda file: file["frames"][2].pop("function"), "$.frames[2].function is missing"),
        (lambda file: file.update(schema="gpumem.compact-report/2"), "newer"),
        (lambda file: file.update(schema="gpumem.report/1"), "stack has a value of the wrong"),
    ],
)
def test_a_damaged_compact_report_is_refused_with_the_place(tmp_path, spoil, cause):
    compact = json.loads(compact_of(KEPT))
    spoil(compact)
    (file := tmp_path / "spoiled.json").write_text(json.dumps(compact))
    assert_refused(execute(GPUMEM, "report", file), 2, file, cause)


def test_a_long_report_is_read_as_json_as_yaml_and_from_a_pipe(capture, long_json, tmp_path):
    expected = compact_of(capture)
    yaml = saved(long_json, "yaml", tmp_path / "long.yaml")
    assert yaml.stat().st_size > LONG
    resaved = tmp_path / "resaved.json"
    resaved.write_text(long_json.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert compact_of(long_json) == compact_of(yaml) == compact_of(resaved) == expected
    with subprocess.Popen(["cat", long_json], stdout=subprocess.PIPE) as source:
        assert compact_of("/dev/stdin", stdin=source.stdout) == expected


def test_a_report_of_over_256_mib_is_read_in_less_memory_than_its_size(tmp_path):
    whole = json.loads(KEPT.read_text())
    [device, *_] = whole["devices"]
    frame = {"function": "f" * 100_000, "file": None, "line": None}
    site = json.dumps({**device["at_peak"][0], "bytes": 1, "stack": [frame] * 10})
    device["leaks"] = "LEAKS"
    before, after = json.dumps(whole).split('"LEAKS"')
    with open(file := tmp_path / "huge.json", "w") as out:
        out.writelines([before, "[", site, *["," + site] * 299, "]", after])
    assert file.stat().st_size > 256 * MiB
    compact = json.loads(compact_of(file, **capped(200 * MiB)))
    file.unlink()
    assert [leak["bytes"] for leak in compact["devices"][0]["leaks"]] == [1] * 300


def test_a_long_report_that_is_cut_short_is_refused_with_the_byte(long_json, tmp_path):
    (file := tmp_path / "cut.json").write_bytes(long_json.read_bytes()[: LONG + 1000])
    assert_refused(execute(GPUMEM, "report", file), 2, file, f"byte {LONG + 1000:,}", "not valid")


@pytest.mark.parametrize(
    ("endless", "cause"),
    [('"', "longer than 64 MiB"), ("[", "ran out of the host's memory")],
)
def test_an_endless_report_is_refused_under_a_cap_on_memory(endless, cause):
    start = f'{{"schema": "gpumem.report/1", "command": {endless}'
    line = 'printf %s "$0"; yes 0,0,0,0,0,0,0,0, | tr -d "\\n"'
    with subprocess.Popen(["sh", "-c", line, start], stdout=subprocess.PIPE) as source:
        result = execute(GPUMEM, "report", "/dev/stdin", stdin=source.stdout, **capped(768 * MiB))
    assert_refused(result, 2, cause)
