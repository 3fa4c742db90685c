"""NCCL's buffers. docs/nccl.md has the rules, and docs/accuracy.md the measurements."""

import json
import sys

import pytest

from harness import PROGRAMS, PYTHON_PATH, SOURCES, MiB, profile

RANK = SOURCES / "nccl_rank.py"
LARGE = "all_reduce(4 << 20)"


def run_rank(capture, calls, gpu="h100", size=8, rank=0, version=22703, **variables):
    env = {**PYTHON_PATH, **{f"NCCL_{name}": value for name, value in variables.items()}}
    env["FAKE_NCCL"] = PROGRAMS / "libnccl_version.so"
    options = ["--world-size", size, "--rank", rank]
    command = [sys.executable, RANK, calls, version]
    return profile(capture, *command, gpu=gpu, options=options, env=env)


def taken(capture, calls, *machine, **options):
    """In MiB, by one rank's communicator."""
    [device] = run_rank(capture, calls, *machine, **options).sound()["devices"]
    assert device["leaks"] == []
    return device["peak"] / MiB - 64  # the program's own


@pytest.mark.parametrize(("size", "measured"), [(2, 544), (3, 688), (4, 688)])
def test_a_communicator_takes_what_was_measured_on_a100s(capture, size, measured):
    # NVIDIA/nccl#964, whose date allows no later release.
    assert taken(capture, LARGE, "a100", size, version=21803) == measured


def test_a_communicator_of_one_rank_takes_what_a_user_found(capture):
    # NVIDIA/nccl#2363
    assert taken(capture, "all_reduce(4)", "b200", 1, version=22809) * MiB == 536_870_912


def test_a_first_all_to_all_takes_what_was_measured_on_h100s(capture):
    # NVIDIA/nccl#1685: from 1.06 to 4.34 GiB outside PyTorch's pool.
    run = run_rank(capture, "before = free_bytes(); all_to_all(8); say(before - free_bytes())")
    _, lost = json.loads(run.stdout)
    assert lost == pytest.approx((4.34 - 1.06) * 2**30, rel=0.15)
    # 270,336 threads get stacks of 1,976 bytes in place of 1,024.
    assert lost == (7 * 32 * 12 + 246) * MiB
    assert run.report["simulated"]["context"] == (527 + 246) * MiB


def test_larger_stacks_take_room_from_the_card_until_they_shrink_again(capture):
    calls = """
for stack in (65 << 10, 400 << 10, 600 << 10, 1024):
    before = free_bytes()
    say([driver().cuCtxSetLimit(0, c_size_t(stack)), before - free_bytes()])
"""
    answers = [json.loads(line)[1] for line in run_rank(capture, calls).stdout.splitlines()]
    grown = 132 * 2048 * (64 << 10)
    out_of_memory, invalid = 2, 1
    assert answers == [[0, grown], [out_of_memory, 0], [invalid, 0], [0, -grown]]


@pytest.mark.parametrize(
    ("calls", "options", "expected"),
    [
        ("", {}, 256),
        ("all_gather(8); all_gather(1 << 20)", {}, 256 + 24 * 12),
        ("all_reduce(4)", {}, 256 + 24 * 12),
        (LARGE, {}, 256 + 24 * 12 + 16 * 2 * 8),
        (LARGE, {"gpu": "b200"}, 256 + 32 * 12 + 24 * 2 * 8),
        (LARGE, {"NVLS_ENABLE": 0}, 256 + 24 * 12),
        (LARGE, {"ALGO": "Ring"}, 256 + 24 * 12),
        (LARGE, {"MAX_CTAS": 4}, 32 + 4 * 12 + 4 * 2 * 8),
        ("all_gather(8)", {"MAX_NCHANNELS": 2}, 16 + 2 * 12),
        ("all_gather(8)", {"BUFFSIZE": 16 * MiB}, 256 + 24 * 24),
        # NVIDIA/nccl#1685 has the 32 channels, and the ends of 2 and 10 MiB.
        ("all_reduce(4); all_to_all(8)", {}, 256 + 24 * 12 + 7 * 32 * 12),
        ("all_to_all(8)", {"MAX_P2P_NCHANNELS": 4}, 32 + 7 * 4 * 12),
        ("send(1); send(1)", {}, 256 + 32 * 2),
        ("receive(1)", {}, 256 + 32 * 10),
        ("", {"RUNTIME_CONNECT": 0, "rank": 3}, 256 + 2 * 24 * 12 + 256),
        ("", {"version": 22005, "rank": 3}, 256 + 2 * 24 * 12 + 1536),
        ("all_gather(8)", {"size": 512}, 32 + 14 * 12 + 2 * 20),
        ("all_to_all(8)", {"size": 512}, 2 * 32 + 7 * 2 * 12),
        ("all_gather(8)", {"gpu": "l40s"}, 4 + 2 * 12),
        ("all_gather(8)", {"gpu": "rtx4090"}, 4),
        ("with capturing(): all_gather(8)", {}, 256 + 24 * 12),
    ],
)
def test_buffers_follow_use_version_topology_and_variables(capture, calls, options, expected):
    assert taken(capture, calls, **options) == expected
