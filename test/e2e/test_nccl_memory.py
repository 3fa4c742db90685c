"""NCCL's buffers. docs/nccl.md has the rules, and docs/accuracy.md the measurements."""

import sys

import pytest

from harness import PROGRAMS, PYTHON_PATH, SOURCES, MiB, profile

RANK = SOURCES / "nccl_rank.py"
LARGE = "all_reduce(4 << 20)"


def taken(capture, calls, gpu="h100", size=8, rank=0, version=22703, **variables):
    """In MiB, by one rank's communicator."""
    env = {**PYTHON_PATH, **{f"NCCL_{name}": value for name, value in variables.items()}}
    env["FAKE_NCCL"] = PROGRAMS / "libnccl_version.so"
    options = ["--world-size", size, "--rank", rank]
    command = [sys.executable, RANK, calls, version]
    report = profile(capture, *command, gpu=gpu, options=options, env=env).sound()
    [device] = report["devices"]
    assert device["leaks"] == []
    return device["peak"] / MiB - 64  # the program's own


@pytest.mark.parametrize(("size", "measured"), [(2, 544), (3, 688), (4, 688)])
def test_a_communicator_takes_what_was_measured_on_a100s(capture, size, measured):
    # NVIDIA/nccl#964, whose date allows no later release.
    assert taken(capture, LARGE, "a100", size, version=21803) == measured


def test_a_communicator_of_one_rank_takes_what_a_user_found(capture):
    # NVIDIA/nccl#2363
    assert taken(capture, "all_reduce(4)", "b200", 1, version=22809) * MiB == 536_870_912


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
