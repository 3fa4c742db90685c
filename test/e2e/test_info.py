"""Live counters in shared memory, and `gpumem info`."""

import os
import stat
import tempfile
from pathlib import Path

import pytest
from live_processes import (
    DETAILS,
    DEVICES,
    become_version_1,
    execute_as_nobody,
    info,
    poke,
    poke_in_use,
)

from harness import (
    GPUMEM,
    PROGRAMS,
    SCRIPT,
    assert_refused,
    bare_preload,
    execute,
    figures,
    go_on,
    output_of,
    shared_counters,
    start,
)


@pytest.fixture
def waiting(capture):
    """A process that holds 100 bytes on GPU:1, and has held 3100."""
    script = ["device", 1, "alloc", 100, "alloc", 3000, "free", "launch", "k", "say", "wait"]
    process = start(SCRIPT, *script, env=bare_preload(capture, gpu="a10x2"))
    process.stdout.readline()
    yield process
    process.kill()
    process.communicate()


def test_info_follows_a_running_program(gpu, capture):
    simulate = ["--simulate", "t4"] if gpu.simulated else []
    script = ["device", 0, "alloc", 900, "say", "wait", "free", "say", "wait"]
    run = start(GPUMEM, "run", *simulate, "-o", capture, SCRIPT, *script)
    pid = int(run.stdout.readline())
    assert figures(info(pid, "GPU:0")) == [900, 900, 1, 0, 0, 0]
    assert_refused(execute(GPUMEM, "info", "--pid", run.pid), 2, f"try its children: {pid}")
    go_on(run)
    run.stdout.readline()
    assert figures(info(pid, "GPU:0")) == [0, 900, 1, 1, 0, 0]
    run.communicate()


def test_info_gives_all_devices_or_one_by_any_name(waiting):
    idle, used = info(waiting.pid)
    assert (idle["device"], figures(idle)) == ("GPU:0", [0] * 6)
    assert (used["name"], figures(used)) == ("NVIDIA A10", [100, 3100, 2, 1, 0, 1])
    full = "/job:localhost/replica:0/task:0/device:GPU:1"
    for name in ["GPU:1", "/gpu:1", "/device:GPU:1", full, "CUDA:1", "1", used["uuid"].upper()]:
        assert info(waiting.pid, name) == used


def test_info_tells_a_pools_blocks_and_whether_the_card_was_taken_up_front(waiting):
    def extras():
        return [(device["memory_growth"], device["in_use"]) for device in info(waiting.pid)]

    assert extras() == [(True, None), (True, None)]
    poke_in_use(waiting, 1, current=40, peak=70)
    poke(waiting, DETAILS + 24 + 16, "Q", 1)
    assert extras() == [(True, None), (False, {"source": "custom", "current": 40, "peak": 70})]
    poke(waiting, DEVICES + 120, "Q", 0)
    assert info(waiting.pid, 0)["capacity"] is None
    assert extras()[0] == (None, None)
    become_version_1(waiting)
    assert extras() == [(None, None), (None, None)]


@pytest.mark.parametrize("device", ["CPU:0", "GPU:9", "gpu", "-1", "GPU-0"])
def test_a_device_that_is_not_there_lists_those_that_are(waiting, device):
    result = execute(GPUMEM, "info", "--pid", waiting.pid, "--", device)
    assert_refused(result, 2, device, "GPU:0 and GPU:1")


def test_a_process_without_counters_is_explained(capture):
    assert_refused(execute(GPUMEM, "info", "--pid", os.getpid()), 2, "not being profiled")
    process = start(SCRIPT, "say", "wait", env=bare_preload(capture))
    process.stdout.readline()
    assert_refused(execute(GPUMEM, "info", "--pid", process.pid), 2, "has not used CUDA yet")
    process.communicate()
    assert_refused(execute(GPUMEM, "info", "--pid", process.pid), 2, "there is no process")


def test_counters_are_private_and_go_with_the_process(waiting):
    [path] = shared_counters(waiting.pid)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    go_on(waiting)
    waiting.wait()
    assert not path.exists()


@pytest.mark.parametrize("sweeper", ["command", "shim"])
def test_a_killed_processs_counters_go_at_the_next_use(tmp_path, waiting, sweeper):
    def sweep():
        if sweeper == "command":
            output_of(GPUMEM, "preload-path")
        else:
            output_of(SCRIPT, "init", env=bare_preload(tempfile.mkdtemp(dir=tmp_path)))

    sweep()
    assert len(shared_counters(waiting.pid)) == 1
    waiting.kill()
    waiting.wait()
    sweep()
    assert shared_counters(waiting.pid) == []


def test_a_link_to_another_processs_counters_is_not_believed(waiting):
    link = Path(f"/dev/shm/gpumem-{os.geteuid()}-{os.getpid()}-0123456789ab")
    for make in (os.symlink, os.link):
        make(shared_counters(waiting.pid)[0], link)
        result = execute(GPUMEM, "info", "--pid", os.getpid())
        link.unlink()
        assert_refused(result, 2)


def test_another_users_process_is_refused(waiting):
    assert_refused(execute_as_nobody("info", "--pid", waiting.pid), 2, "another user")


def test_a_reading_is_consistent_while_eight_threads_allocate(tmp_path, capture):
    process = start(PROGRAMS / "threads", tmp_path / "counts", 0, env=bare_preload(capture))
    process.stdout.readline()
    readings = [info(process.pid, "0") for _ in range(100)]
    process.kill()
    process.communicate()
    for reading in readings:
        live = reading["allocations"] - reading["frees"]
        assert reading["current"] == 4096 * live <= reading["peak"] <= 8 * 4096
    assert readings[-1]["allocations"] > readings[0]["allocations"]
