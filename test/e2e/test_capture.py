"""The capture folder: who shares one, its size limit, and reading it back."""

import json
import shutil
import struct

import pytest

from harness import (
    GPUMEM,
    PROGRAMS,
    ROOT,
    SCRIPT,
    SHIM,
    MiB,
    assert_refused,
    bare_preload,
    by_device,
    execute,
    figures,
    go_on,
    kinds,
    output_of,
    profile,
    report_of,
    sizes,
    start,
)

WORK = [SCRIPT, "device", 0, "alloc", 5 * MiB, "launch", "_Z5firstv", "free", "alloc", 1536]


def slurm(step, rank):
    return {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": step, "SLURM_PROCID": rank}


def test_a_bare_preload_records_the_same_capture(tmp_path, capture):
    run = profile(capture, *WORK)
    output_of(*WORK, env=bare_preload(), cwd=tmp_path)
    [folder] = tmp_path.glob("gpumem-script-[0-9]*")
    bare = report_of(folder)
    bare["processes"][0]["pid"] = run.report["processes"][0]["pid"]
    del run.report["nvidia_smi"]
    assert bare == run.report


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_bare_preload_hands_its_folder_to_its_children(tmp_path, shell):
    line = f"cd /; {SCRIPT} device 0 alloc 1; {SCRIPT} device 0 alloc 2; echo $GPUMEM_OUTPUT"
    printed = output_of(shell, "-c", line, env=bare_preload("here"), cwd=tmp_path)
    assert printed == f"{tmp_path / 'here'}\n"
    assert by_device(report_of(tmp_path / "here"), "allocations") == {"GPU:0": 2}


def test_a_bare_preload_takes_a_sibling_of_another_runs_folder(tmp_path, capture):
    names = ["capture", "capture-1", "capture-2"]
    for size, name in enumerate(names, 1):
        line = f"{SCRIPT} device 0 alloc {size}; {SCRIPT} device 0"
        warned = f"gpumem: {capture} holds another run; recording in {tmp_path / name}\n"
        assert execute("sh", "-c", line, env=bare_preload(capture)).stderr == (size > 1) * warned
    for size, name in enumerate(names, 1):
        report = report_of(tmp_path / name)
        assert (by_device(report, "peak"), len(report["processes"])) == ({"GPU:0": size}, 2)
        assert report["simulated"]


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        (slurm(0, 0), slurm(0, 1), True),
        (slurm(0, 0), slurm(1, 1), False),
        (slurm(0, 0), slurm(0, 0), False),  # two programs in one step
        ({"SLURM_JOB_ID": 7, "SLURM_PROCID": 0},) * 2 + (False,),  # in one batch script
        ({"PMIX_NAMESPACE": "j", "PMIX_RANK": 0}, {"PMIX_NAMESPACE": "j", "PMIX_RANK": 1}, True),
        (
            {"TORCHELASTIC_RUN_ID": "none", "RANK": 0},
            {"TORCHELASTIC_RUN_ID": "none", "RANK": 1},
            True,
        ),
        ({"GPUMEM_RUN_ID": 'my "run"'},) * 2 + (True,),
    ],
)
def test_which_processes_share_a_folder(tmp_path, capture, first, second, shared):
    for launcher in (first, second):
        output_of(*WORK, env=bare_preload(tmp_path / "bare", **launcher))
    assert len(report_of(tmp_path / "bare")["processes"]) == (2 if shared else 1)

    profile(capture, *WORK, env=first)
    again = execute(GPUMEM, "run", "--simulate", "h100", "-o", capture, *WORK, env=second)
    assert again.returncode == (0 if shared else 125)


def test_ranks_that_overwrite_together_keep_each_others_files(capture):
    profile(capture, *WORK)
    command = [GPUMEM, "run", "--simulate", "h100", "-o", capture, "--overwrite", *WORK]
    ranks = [start(*command, env=slurm(0, rank)) for rank in range(6)]
    assert [rank.wait() for rank in ranks] == [0] * 6
    report = report_of(capture)
    assert [process["rank"] for process in report["processes"]] == list(range(6))
    assert report["reasons"] == []


def test_a_capture_keeps_within_its_limit_and_its_totals_exact(capture):
    script = ["device", 0, "alloc", 5, "alloc", 900 * MiB, "free", "churn", 1_000_000]
    report = profile(capture, SCRIPT, *script, options=["--max-capture", "1 MiB"]).sound()
    assert sum(path.stat().st_size for path in capture.glob("process-*")) <= MiB
    assert figures(report["devices"][0]) == [5, 900 * MiB + 5, 1_000_002, 1_000_001, 0, 0]
    assert by_device(report, "peak_bounds") == {"GPU:0": None}
    assert kinds(report) == ["thinned"]


def test_thinning_gives_bounds_around_a_peak_that_it_blurred(capture):
    env = bare_preload(capture, GPUMEM_RUN_ID="one", GPUMEM_MAX_CAPTURE="1m")
    spike = ["device", 0, "say", "wait", "alloc", 100 * MiB, "free", "say", "wait"]
    # The long sleep makes the timeline so coarse that both spikes fall within one stretch.
    processes = [start(SCRIPT, *spike, "sleep", 2000, "churn", 300_000, env=env) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        go_on(process)
        process.stdout.readline()
    for process in processes:
        go_on(process)
    for process in processes:
        process.communicate()
    [device] = report_of(capture)["devices"]
    low, high = device["peak_bounds"] or [device["peak"]] * 2
    assert low == 100 * MiB
    assert device["peak"] == high <= 200 * MiB


def test_a_capture_can_be_read_while_it_is_written(tmp_path, capture):
    process = start(PROGRAMS / "threads", tmp_path / "counts", 0, env=bare_preload(capture))
    process.stdout.readline()
    reports = [report_of(capture) for _ in range(10)]
    process.kill()
    process.communicate()
    assert all(kinds(report) == ["still_running"] and not report["reasons"] for report in reports)
    counts = [report["devices"][0]["allocations"] for report in reports]
    assert counts == sorted(counts)
    assert counts[-1] > 0


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_on_a_network_disk_it_records_locally_and_copies_across(tmp_path, ending):
    capture, local = tmp_path / "nfs/capture", tmp_path / "local"
    local.mkdir()
    env = {"LD_PRELOAD": PROGRAMS / "libinterposer.so", "TMPDIR": local}
    script = ["device", 0, "alloc", 777, "say", "wait", ending, 9]
    run = start(GPUMEM, "run", "--simulate", "t4", "-o", capture, SCRIPT, *script, env=env)
    run.stdout.readline()
    assert (len(list(local.rglob("*.summary"))), list(capture.glob("*.summary"))) == (1, [])
    assert by_device(report_of(capture), "peak") == {"GPU:0": 777}
    run.communicate()
    assert list(local.iterdir()) == []
    report = report_of(capture)
    assert (report["reasons"], by_device(report, "peak")) == ([], {"GPU:0": 777})


def test_captures_merge_and_none_counts_twice(tmp_path):
    first, second = (profile(tmp_path / name, *WORK).capture for name in "ab")
    copy = shutil.copytree(first, tmp_path / "copy")
    [device] = report_of(first, second, copy)["devices"]
    assert figures(device) == [1536, 5 * MiB, 4, 2, 0, 2]


def test_a_saved_report_serves_as_a_run(capture):
    run = profile(capture, *WORK)
    assert report_of(capture / "report.json") == run.report
    text = output_of(GPUMEM, "report", capture)
    assert output_of(GPUMEM, "report", capture / "report.json") == text
    assert "SIMULATED" in text.splitlines()[1]
    assert "5 MiB  5,242,880 bytes" in text
    assert "1.50 KiB" in text
    assert "2 allocations, 1 free, 1 launch\n" in text
    assert "first()" in text


def test_names_stay_text(tmp_path, capture):
    name = b'\x1b[2J"\\\n\xff\xc2\x9b\xc3\xa9'
    run = profile(capture, SCRIPT, "device", 0, "launch", name)
    assert run.report["kernels"][0]["name"] == '\x1b[2J"\\\n\ufffd\x9b\xe9'
    text = output_of(GPUMEM, "report", capture)
    assert r'\x1b[2J"\\x0a\xff\u009b' + "\xe9" in text
    for printed in (text, run.stderr, (capture / "report.json").read_text()):
        assert not set(printed) & {"\x1b", "\x9b"}


def with_fields_of(saved, fresh):
    """A capture's events are enough for fields that the report saved with it lacks."""
    if isinstance(saved, dict):
        return {name: with_fields_of(saved[name], fresh[name]) for name in saved}
    if isinstance(saved, list):
        return [with_fields_of(*pair) for pair in zip(saved, fresh, strict=True)]
    return fresh


def test_the_first_format_still_opens():
    kept = ROOT / "test/data/format-1"
    expected = json.loads((kept / "report.json").read_text())
    assert report_of(kept) == report_of(kept / "report.json") == expected
    # These follow from its command.
    assert [figures(device) for device in expected["devices"]] == [
        [MiB, MiB + 3_000_000, 8002, 8000, 0, 1],
        [4096, 4166, 2, 1, 0, 0],
    ]


def test_the_second_format_still_opens(tmp_path):
    kept = shutil.copytree(ROOT / "test/data/format-2", tmp_path / "capture")
    expected = json.loads((kept / "report.json").read_text())
    report = report_of(kept)
    assert with_fields_of(expected, report) == report_of(kept / "report.json") == expected
    assert report["devices"][0]["in_use"]["reserved_peak"] == 65 * MiB
    # These follow from its command.
    [failure] = expected["out_of_memory"]
    assert (failure["requested"], [site["bytes"] for site in failure["holders"]]) == (
        1 << 40,
        [900, 5],
    )
    assert expected["devices"][0]["in_use"]["peak"] == MiB + 10_000
    assert "Executing op first()" in output_of(GPUMEM, "report", kept, "--format", "placement")


def test_the_third_format_still_opens(tmp_path):
    """It is of the framework tests' MLP at batch 64, and these are PyTorch's own figures."""
    kept = shutil.copytree(ROOT / "test/data/format-3", tmp_path / "capture")
    report, saved = report_of(kept), report_of(kept / "report.json")
    assert with_fields_of(saved, report) == saved == json.loads((kept / "report.json").read_text())
    assert report["devices"][0]["in_use"]["peak"] == 242_336_768
    state = {layer["name"]: layer["updater_state"] for layer in report["layers"]}
    assert state == {"0": 24_025_088, "1": 0, "2": 72_025_088, "3": 0, "4": 241_664}
    assert "op aten::linear in" in output_of(GPUMEM, "report", kept, "--format", "placement")


def test_the_fourth_format_still_opens(tmp_path):
    kept = shutil.copytree(ROOT / "test/data/format-4", tmp_path / "capture")
    assert all(log.read_bytes().startswith(b"gpumemLZ") for log in kept.glob("*.log"))
    report, saved = report_of(kept), report_of(kept / "report.json")
    assert saved == json.loads((kept / "report.json").read_text())
    # Its 300 pairs of calls are a loop that keeps nothing, which the saved report does not know.
    for device in (saved["devices"][0], saved["processes"][0]["devices"][0]):
        device.update(growth_per_step=0, growing=[])
    assert with_fields_of(saved, report) == saved
    # These follow from its command.
    assert figures(report["devices"][0]) == [905, 1905, 302, 300, 1, 1]
    assert sizes(report["out_of_memory"][0]["in_use_holders"]) == [40]


def test_the_fifth_format_still_opens(tmp_path):
    """It is of a PyTorch loop under --advise, whose `scores` lives until it is assigned again."""
    kept = shutil.copytree(ROOT / "test/data/format-5", tmp_path / "capture")
    report, saved = report_of(kept), report_of(kept / "report.json")
    assert saved == json.loads((kept / "report.json").read_text())
    assert figures(report["devices"][0]) == figures(saved["devices"][0])
    [item] = [item for item in report["advice"] if item["cost"] == "none"]
    assert item["message"].startswith("`scores` (fp32, 2048 x 8192), made at train.py:6")
    assert item["saves"] == 2048 * 8192 * 4


@pytest.mark.parametrize("version", [2, 3])
def test_the_later_packed_formats_still_open(tmp_path, version):
    """The third also has its names compressed, and its program is not there to give them."""
    kept = shutil.copytree(ROOT / f"test/data/format-5-packed-{version}", tmp_path / "capture")
    assert [log.read_bytes()[:9] for log in kept.glob("*.log")] == [b"gpumemLZ%c" % version]
    report, saved = report_of(kept), report_of(kept / "report.json")
    assert with_fields_of(saved, report) == saved == json.loads((kept / "report.json").read_text())
    # These follow from its command.
    assert figures(report["devices"][0]) == [940, 951, 89, 80, 1, 1]
    assert (report["steps"]["count"], report["devices"][0]["growth_per_step"]) == (8, 5)
    assert sizes(report["out_of_memory"][0]["in_use_holders"]) == [40]


@pytest.mark.parametrize("lost", ["*.summary", "*.log"])
def test_a_missing_file_makes_the_report_unreliable(capture, lost):
    profile(capture, *WORK)
    next(capture.glob(lost)).unlink()
    report = report_of(capture)
    assert report["unreliable"]
    assert by_device(report, "peak") == ({"GPU:0": 5 * MiB} if lost == "*.log" else {})


@pytest.mark.parametrize("file", ["capture.json", "report.json", "run-*", "*.summary", "*.log"])
def test_a_newer_format_is_refused(capture, file):
    profile(capture, *WORK)
    path = next(capture.glob(file))
    data = path.read_bytes()
    newer = data[:8] + struct.pack("<Ii", 9, ~9) + data[16:]
    path.write_bytes(data.replace(b'/1"', b'/9"', 1) if path.suffix == ".json" else newer)
    result = execute(GPUMEM, "report", path if file == "report.json" else capture)
    assert_refused(result, 2, path, "version 9", "newer gpumem")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not valid JSON"),
        ('{\n"schema": }', "line 2"),
        ("[1]", 'no "schema"'),
        ('{"schema": "other/1"}', "other/1"),
        ('{"schema": "gpumem.report/1"}', "$.command is missing"),
        ('{"schema": "gpumem.report/1", "command": [3]}', "$.command[0]"),
        pytest.param("[" * 100000, "nests deeper", id="nested"),
    ],
)
def test_a_foreign_file_is_refused(tmp_path, content, cause):
    (tmp_path / "file.json").write_text(content)
    assert_refused(execute(GPUMEM, "report", tmp_path / "file.json"), 2, "file.json", cause)


def test_a_missing_or_foreign_capture_is_refused(tmp_path, capture):
    assert_refused(execute(GPUMEM, "report", capture), 2, capture, "No such file")
    assert_refused(execute(GPUMEM, "report", tmp_path), 2, "is not a gpumem capture")
    assert_refused(execute(GPUMEM, "report", SHIM), 2, "not valid JSON")
    assert_refused(execute(GPUMEM, "report", tmp_path, "--format", "pdf"), 2, "pdf", "json")


def test_a_report_keeps_its_files_privacy_and_spares_the_capture(tmp_path, capture):
    run = profile(capture, *WORK)
    private = tmp_path / "private.txt"
    private.touch(0o600)
    output_of(GPUMEM, "report", capture, "-o", private)
    assert (private.stat().st_mode & 0o777, "GPU:0" in private.read_text()) == (0o600, True)
    for own in (capture / "capture.json", next(capture.glob("*.summary"))):
        assert_refused(execute(GPUMEM, "report", capture, "-o", own), 2, "part of a capture")
    assert report_of(capture) == run.report
