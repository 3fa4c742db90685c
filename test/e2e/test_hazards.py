"""Programs and neighbours that make life hard for a profiler: all is still counted, once."""

import fcntl
import os
import random
import struct
import sys
import time
from pathlib import Path

import pytest

from harness import (
    GPUMEM,
    PROGRAMS,
    SCRIPT,
    SHIM,
    assert_refused,
    bare_preload,
    by_device,
    execute,
    functions,
    go_on,
    output_of,
    profile,
    report_of,
    shared_counters,
    sizes,
    start,
    wait_until,
)

HAZARDS = PROGRAMS / "hazards"


@pytest.mark.parametrize("hazard", ["exit_handler", "thread_local_destructor", "deep_recursion"])
def test_a_call_from_an_odd_place_is_counted_with_its_stack(capture, hazard):
    [leak] = profile(capture, HAZARDS, hazard).sound()["devices"][0]["leaks"]
    assert (leak["bytes"], functions(leak)[1]) == (7, "leak_seven")
    assert hazard != "deep_recursion" or 100 < functions(leak).count("recurse") < 128


def test_children_of_every_kind_count_nothing_twice_while_threads_allocate(capture):
    run = profile(capture, HAZARDS, "children")
    parent, child = run.sound()["processes"]
    assert by_device(parent, "allocations") == {"GPU:0": int(run.stdout)}
    assert (child["devices"][0]["allocations"], sizes(child["devices"][0]["leaks"])) == (1, [7])


def test_a_daemon_goes_on_recording_after_its_parent_has_left(tmp_path):
    output_of(HAZARDS, "background", env=bare_preload("relative"), cwd=tmp_path)
    capture = tmp_path / "relative"
    wait_until(lambda: sizes(report_of(capture)["devices"][0]["leaks"] or []) == [7])
    report = report_of(capture)
    assert (report["reasons"], len(report["processes"])) == ([], 2)
    assert (by_device(report, "allocations"), by_device(report, "peak")) == (
        {"GPU:0": 2},
        {"GPU:0": 100},
    )


@pytest.mark.parametrize("seed", range(4))
def test_two_hundred_kills_lose_no_call_that_had_returned(tmp_path, seed):
    chance = random.Random(seed)
    for kill in range(50):
        capture, counts = tmp_path / str(kill), tmp_path / f"{kill}.counts"
        env = bare_preload(capture, GPUMEM_MAX_CAPTURE=chance.choice(["1MiB", "1GiB"]))
        process = start(PROGRAMS / "threads", counts, 0, env=env)
        process.stdout.readline()
        time.sleep(chance.uniform(0, 0.3) * chance.random() ** 3)
        process.kill()
        process.communicate()
        report = report_of(capture)
        [device] = report["devices"]
        assert report["reasons"] == []
        returned = struct.unpack("24Q", counts.read_bytes())
        for column, name in enumerate(["allocations", "launches", "frees"]):
            # Each thread may have been inside one more call.
            assert 0 <= device[name] - sum(returned[column::3]) <= 8, name
        assert device["current"] == 4096 * (device["allocations"] - device["frees"])
        assert shared_counters(process.pid) == []


def test_readers_that_are_killed_leave_the_program_and_its_capture_alone(tmp_path, capture):
    script = ["device", 0, "alloc", 5, "churn", 100_000, "say", "wait", "churn", 100_000]
    process = start(SCRIPT, *script, env=bare_preload(capture))
    process.stdout.readline()
    readers = [["report", capture], ["pack", capture], ["top", "--once"], ["metrics"]]
    readers += [["info", "--pid", process.pid], ["control", "--pid", process.pid, "reset-peak"]]
    for number, words in enumerate(readers * 8):
        reader = start(GPUMEM, *words)
        time.sleep(number / 2000)
        reader.kill()
        reader.communicate()
    go_on(process)
    process.communicate()
    report = report_of(capture)
    assert (process.returncode, report["reasons"]) == (0, [])
    assert [report["devices"][0][name] for name in ("peak", "frees")] == [1005, 200_000]
    assert shared_counters(process.pid) == []


@pytest.fixture
def waiting(capture):
    """Its PID is known before it first uses CUDA."""
    script = ["say", "wait", "device", 0, "alloc", 5, "say", "wait"]
    process = start(SCRIPT, *script, env=bare_preload(capture))
    process.stdout.readline()
    yield process
    process.communicate()
    for path in shared_counters(process.pid):
        path.unlink()


def counters_for(pid, tmp_path):
    """Those of another process, which holds 999 bytes, with that PID written into them."""
    other = start(
        SCRIPT, "device", 0, "alloc", 999, "say", "wait", env=bare_preload(tmp_path / "o")
    )
    other.stdout.readline()
    content = shared_counters(other.pid)[0].read_bytes()
    other.communicate()
    return content[:16] + struct.pack("Q", pid) + content[24:]


def test_stale_counters_under_a_reused_pid_are_not_believed_and_go(tmp_path, waiting):
    stale = Path(f"/dev/shm/gpumem-{os.geteuid()}-{waiting.pid}-0123456789ab")
    content = counters_for(waiting.pid, tmp_path)
    stale.touch(0o600)
    stale.write_bytes(content)
    assert_refused(execute(GPUMEM, "info", "--pid", waiting.pid), 2, "has not used CUDA yet")
    go_on(waiting)
    waiting.stdout.readline()
    assert '"current": 5,' in output_of(GPUMEM, "info", "0", "--pid", waiting.pid)
    assert not stale.exists()


@pytest.mark.parametrize("kind", ["file", "link"])
def test_another_users_counters_under_our_name_are_not_believed(tmp_path, waiting, kind):
    if os.geteuid() != 0:
        pytest.skip("giving a file to another user takes root")
    planted = Path(f"/dev/shm/gpumem-0-{waiting.pid}-0123456789ab")
    source = tmp_path / "forged" if kind == "link" else planted
    content = counters_for(waiting.pid, tmp_path)
    with open(source, "wb") as forged:
        fcntl.flock(forged, fcntl.LOCK_EX)
        forged.write(content)
        forged.flush()
        source.chmod(0o600)
        if kind == "link":
            planted.symlink_to(source)
        else:
            # The forgery is good enough while the file is ours.
            assert '"current": 999,' in output_of(GPUMEM, "info", "0", "--pid", waiting.pid)
        os.lchown(planted, 65534, 65534)
        assert_refused(execute(GPUMEM, "info", "--pid", waiting.pid), 2)
        assert_refused(execute(GPUMEM, "control", "--pid", waiting.pid, "reset-peak"), 2)
        go_on(waiting)
        waiting.stdout.readline()
        assert '"current": 5,' in output_of(GPUMEM, "info", "0", "--pid", waiting.pid)
    assert source.read_bytes() == content


def test_a_plugins_worker_may_allocate_while_it_is_being_unloaded(capture):
    code = f"""if True:
        import _ctypes, ctypes
        plugin = ctypes.CDLL({str(PROGRAMS / "libplugin.so")!r})
        plugin.allocate_while_unloading()
        _ctypes.dlclose(plugin._handle)
        print("libplugin" in open("/proc/self/maps").read())
    """
    driver = f"{SHIM}:{PROGRAMS / 'libbare_driver.so'}"
    env = {"LD_PRELOAD": driver, "GPUMEM_OUTPUT": capture}
    assert output_of(sys.executable, "-c", code, env=env) == "False\n"
    leaks = report_of(capture)["devices"][0]["leaks"]
    assert [(leak["bytes"], "allocate_once" in functions(leak)) for leak in leaks] == [
        (5000, True)
    ] * 2
