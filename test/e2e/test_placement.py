"""The placement log: live, kept, and switched while the program runs."""

import os
import re
import subprocess

import pytest

from harness import (
    GPUMEM,
    PROGRAMS,
    SCRIPT,
    assert_refused,
    bare_preload,
    environment,
    execute,
    go_on,
    kinds,
    output_of,
    profile,
    report_of,
    start,
    words,
)

PLACEMENT = PROGRAMS / "placement"


def line(operation, device, details):
    full_name = f"/job:localhost/replica:0/task:0/device:{device}"
    return f"Executing op {operation} in device {full_name} ({details})"


def logged(text):
    return [each for each in text.splitlines() if each.startswith("Executing op")]


def kept(capture):
    return output_of(GPUMEM, "report", capture, "--format", "placement").splitlines()


def allocations(*sizes):
    return [line("MemAlloc", "GPU:0", f"{size} bytes") for size in sizes]


def test_each_kind_of_operation_has_its_line(gpu):
    run = gpu.profile(PLACEMENT, "operations", options=["--log-placement"])
    assert (
        logged(run.stderr)
        == kept(run.capture)
        == [
            line("MemAlloc", "GPU:0", "4096 bytes"),
            line("MemAllocHost", "CPU:0", "512 bytes"),
            line("MemAllocManaged", "GPU:0", "256 bytes"),
            line("first()", "GPU:0", "stream 0x1, grid 64x1x1, block 256x1x1"),
            line("MemcpyHtoD", "GPU:0", "stream 0x1, 100 bytes from CPU:0 to GPU:0"),
            line("MemcpyDtoH", "GPU:0", "stream 0x2, 101 bytes from GPU:0 to CPU:0"),
            line("MemcpyDtoD", "GPU:0", "stream 0x1, 102 bytes from managed memory to GPU:0"),
            line("MemcpyHtoH", "CPU:0", "stream 0x1, 103 bytes from CPU:0 to CPU:0"),
            line("Memset", "GPU:0", "stream 0x1, 104 bytes in GPU:0"),
            line("Memset", "GPU:0", "stream 0x1, 24 bytes in GPU:0"),
            line("HostFunc", "CPU:0", "stream 0x1"),
            line("ArrayCreate", "GPU:0", "256 bytes"),
            line("MemcpyDtoH", "GPU:0", "stream 0x1, 192 bytes from GPU:0 to CPU:0"),
            line("GraphLaunch", "GPU:0", "stream 0x1"),
            line("GraphMemAlloc", "GPU:0", "2048 bytes"),
        ]
    )


def test_a_copy_shows_both_ends_and_runs_on_its_streams_device(gpu):
    gpu.need(2)
    run = gpu.profile(PLACEMENT, "two_devices", options=["--log-placement"])
    details = f"stream {run.stdout.strip()}, 64 bytes from GPU:0 to GPU:1"
    assert kept(run.capture)[-1] == line("MemcpyDtoD", "GPU:1", details)


def test_the_runtimes_calls_all_have_known_ends(gpu):
    program = gpu.build("runtime_calls.cu")
    run = gpu.profile(program, options=["--log-placement"])
    assert (run.status, len(kept(run.capture)) > 3) == (0, True)
    assert [each for each in kept(run.capture) if "GPU:?" in each] == []
    launches = sum(device["launches"] for device in run.report["devices"])
    assert (
        len([each for each in kept(run.capture) if re.search("grid|GraphLaunch", each)]) == launches
    )


@pytest.mark.parametrize("name", ["placement.txt", "./off", "a b,c"])
def test_it_goes_to_a_file_wherever_the_program_wanders(tmp_path, capture, name):
    (tmp_path / name).write_text("an earlier run\n")
    script = ["device", 0, "alloc", 1, "chdir", "/", "reopen", tmp_path / "own", "alloc", 2]
    run = profile(capture, SCRIPT, *script, options=[f"--log-placement={name}"], cwd=tmp_path)
    assert (tmp_path / name).read_text().splitlines() == allocations(1, 2)
    assert (logged(run.stderr), (tmp_path / "own").read_text()) == ([], "")


def test_a_bare_preload_appends_each_ranks_lines_to_one_file(tmp_path, capture):
    for rank in range(2):
        env = bare_preload(
            capture, gpu="t4x2", GPUMEM_LOG_PLACEMENT="log", GPUMEM_RUN_ID="one", RANK=rank
        )
        output_of(SCRIPT, "chdir", "/", "device", rank, "alloc", 5, env=env, cwd=tmp_path)
    assert (tmp_path / "log").read_text().splitlines() == [
        line("MemAlloc", f"GPU:{rank}", f"5 bytes, rank {rank}") for rank in range(2)
    ]


def test_the_report_gives_the_runs_own_device_numbers(capture):
    child = ["setenv", "CUDA_VISIBLE_DEVICES", 1, "exec", "device", 0, "alloc", 9]
    run = profile(capture, SCRIPT, *child, gpu="t4x2", options=["--log-placement"])
    assert logged(run.stderr) == allocations(9)
    assert kept(capture) == [line("MemAlloc", "GPU:1", "9 bytes")]


def test_it_is_switched_from_inside(capture):
    run = profile(capture, PROGRAMS / "api_user", "placement")
    assert logged(run.stderr) == kept(capture) == allocations(2)


def test_it_is_switched_from_outside(capture):
    script = [
        "device",
        0,
        "alloc",
        1,
        "say",
        "wait",
        "alloc",
        2,
        "launch",
        "k",
        "say",
        "wait",
        "alloc",
        3,
    ]
    process = start(SCRIPT, *script, env=bare_preload(capture))
    for state in ("on", "off"):
        process.stdout.readline()
        output_of(GPUMEM, "control", "--pid", process.pid, "placement", state)
        go_on(process)
    expected = [*allocations(2), line("k", "GPU:0", "stream 0x1, grid 1x1x1, block 1x1x1")]
    assert process.communicate()[1].splitlines() == kept(capture) == expected


def test_a_kernels_name_stays_on_its_line(capture):
    run = profile(
        capture, SCRIPT, "device", 0, "launch", b"a\n\x1b%s\xff", options=["--log-placement"]
    )
    expected = line(r"a\x0a\x1b%s\xff", "GPU:0", "stream 0x1, grid 1x1x1, block 1x1x1")
    assert logged(run.stderr) == kept(capture) == [expected]


def test_it_needs_no_large_stack(capture):
    command = [PROGRAMS / "host", "local", PROGRAMS / "libplugin.so", "allocate_on_tiny_stack"]
    run = profile(capture, *command, options=["--log-placement"])
    assert (run.status, len(logged(run.stderr))) == (0, 4)


@pytest.mark.parametrize("target", ["1", "/dev/full", "missing/log"])
def test_lines_that_cannot_be_written_harm_nothing_and_are_kept(tmp_path, capture, target):
    reader, writer = os.pipe()
    os.close(reader)
    env = environment(bare_preload(capture, GPUMEM_LOG_PLACEMENT=target))
    stderr = writer if target == "1" else subprocess.PIPE
    command = words([SCRIPT, "device", 0, "alloc", 1, "alloc", 2])
    result = subprocess.run(command, env=env, stderr=stderr, cwd=tmp_path, text=True)
    os.close(writer)
    assert (result.returncode, kept(capture)) == (0, allocations(1, 2))
    assert target == "1" or result.stderr.count("cannot write the placement log") == 1
    assert kinds(report_of(capture)) == ["placement_not_printed"]


def test_a_run_without_the_log_is_explained(tmp_path, capture):
    profile(capture, SCRIPT, "device", 0, "alloc", 1)
    earlier = tmp_path / "earlier.txt"
    earlier.write_text("kept")
    for run, cause in [
        (capture, "--log-placement"),
        (capture / "report.json", "capture folder"),
        (tmp_path / "none", "No such"),
    ]:
        assert_refused(
            execute(GPUMEM, "report", run, "--format", "placement", "-o", earlier), 2, cause
        )
    assert (earlier.read_text(), list(tmp_path.glob(".*"))) == ("kept", [])


def test_dropped_lines_are_pointed_out(capture):
    options = ["--log-placement=/dev/null", "--max-capture", "1MiB"]
    profile(capture, SCRIPT, "device", 0, "churn", 50_000, "alloc", 7777, options=options)
    result = execute(GPUMEM, "report", capture, "--format", "placement")
    assert result.stdout.splitlines()[-1:] == allocations(7777)
    assert "lines may be missing" in result.stderr
