"""`gpumem control`."""

import os
import signal

import pytest
from live_processes import (
    ACCOUNTS,
    PLACEMENT,
    Holders,
    become_version_1,
    execute_as_nobody,
    info,
    peek,
    poke_in_use,
)

from harness import GPUMEM, assert_refused, execute, go_on, output_of, report_of

RESETS_ASKED = 48


@pytest.fixture
def process(tmp_path):
    """It holds 10 and 100 bytes on two devices, and has held 510 and 3100. Next it holds 107."""
    first = ["device", 0, "alloc", 10, "alloc", 500, "free"]
    second = ["device", 1, "alloc", 100, "alloc", 3000, "free"]
    with Holders(tmp_path) as holders:
        yield holders.start(*first, *second, then=["alloc", 7, "free"], gpu="a10x2")


def control(process, *request):
    assert output_of(GPUMEM, "control", "--pid", process.pid, *request) == ""


def peaks(process):
    return [device["peak"] for device in info(process.pid)]


def test_a_reset_covers_one_device_and_the_report_keeps_the_whole_peak(tmp_path, process):
    poke_in_use(process, 1, current=40, peak=70)
    control(process, "reset-peak", "cuda:1")
    assert peaks(process) == [510, 100]
    assert info(process.pid, 1)["in_use"]["peak"] == 40
    go_on(process)
    process.stdout.readline()
    assert peaks(process) == [510, 107]
    go_on(process)
    process.wait()
    assert report_of(tmp_path / "capture0")["devices"][1]["peak"] == 3100


def test_a_reset_without_a_device_covers_everything_even_in_a_stopped_process(process):
    process.send_signal(signal.SIGSTOP)
    control(process, "reset-peak")
    assert peaks(process) == [10, 100]
    for managed_pinned_or_imported in (64, 65, 66):
        assert peek(process, ACCOUNTS + 64 * managed_pinned_or_imported + RESETS_ASKED, "Q") == 1


def test_placement_is_turned_on_and_off(process):
    for state, word in [("on", 1), ("on", 1), ("OFF", 0)]:
        control(process, "placement", state)
        assert peek(process, PLACEMENT, "I") == word


def test_a_bad_request_is_refused_and_changes_nothing(process):
    for request, cause in [
        (["reset-peak", "CPU:0"], "CPU:0 is not a GPU"),
        (["reset-peak", "GPU:9"], "it has GPU:0 and GPU:1"),
        (["reset-peak", ""], "empty"),
        (["reset-peak", "0", "1"], "--help"),
        (["placement"], "`placement on` or `placement off`"),
        (["placement", "maybe"], "`placement on` or `placement off`"),
        (["explode"], "no request explode"),
        ([], "--help"),
    ]:
        assert_refused(execute(GPUMEM, "control", "--pid", process.pid, *request), 2, cause)
    assert (peaks(process), peek(process, PLACEMENT, "I")) == ([510, 3100], 0)


@pytest.mark.parametrize("words", [["reset-peak"], ["placement", "on"]])
def test_a_process_that_takes_no_requests_is_explained(process, words):
    def ask(pid):
        return execute(GPUMEM, "control", *words, "--pid", pid)

    become_version_1(process)
    assert_refused(ask(process.pid), 2, "older gpumem")
    assert peaks(process) == [510, 3100]
    process.kill()
    process.wait()
    assert_refused(ask(process.pid), 2, "there is no process")
    assert_refused(ask(os.getpid()), 2, "not being profiled")


def test_another_users_process_is_refused(process):
    result = execute_as_nobody("control", "--pid", process.pid, "reset-peak")
    assert_refused(result, 2, "another user")
