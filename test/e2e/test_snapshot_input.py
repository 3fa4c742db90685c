"""Files that are no sound snapshot. Each gets one clear line, and none runs any code."""

import bz2
import gzip
import lzma
import os
import pickle
import struct

import hand_snapshots as hand
import pytest

from harness import GPUMEM, MiB, assert_refused, execute, report_of

SOUND = pickle.dumps(hand.whole(), 4)
MANY = 20_000


@pytest.fixture
def refusal(tmp_path):
    def read(content, *causes, name="memory.pickle"):
        file = tmp_path / name
        file.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content, 4))
        assert_refused(execute(GPUMEM, "report", file), 2, file, *causes)

    return read


@pytest.mark.parametrize("protocol", range(6))
def test_code_in_a_pickle_is_not_run(refusal, tmp_path, protocol):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    content = pickle.dumps({**hand.whole(), "extra": Maker()}, protocol)
    refusal(content, "Nothing was run" if protocol >= 2 else "does not begin as")
    assert not (tmp_path / "made").exists()


def test_each_instruction_that_reaches_for_code_is_refused(refusal):
    names = "GLOBAL STACK_GLOBAL REDUCE BUILD INST OBJ NEWOBJ NEWOBJ_EX EXT1 EXT2 EXT4 PERSID"
    for name in [*names.split(), "BINPERSID"]:
        refusal(b"\x80\x04NN" + getattr(pickle, name) + b"os\nsystem\n.", "at byte 4", "code")


def test_a_file_may_be_cut_anywhere(refusal):
    for length in [*range(1, len(SOUND), 23), len(SOUND) - 1]:
        refusal(SOUND[:length], "cut short", f"{length:,} bytes")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"", "is empty", id="empty"),
        pytest.param(b"hello", "does not begin as", id="text"),
        pytest.param(b"\x80\x06N.", "protocol 6", id="protocol"),
        pytest.param(b"\x80\x04.", "one value", id="no value"),
        pytest.param(b"\x80\x04\xff.", "0xff", id="instruction"),
        pytest.param(b"\x80\x04Nr\xff\xff\xff\x7f.", "not numbered in order", id="far memo"),
        pytest.param(b"\x80\x04j\xff\xff\xff\x7f.", "does not have", id="no memo"),
        pytest.param(b"\x80\x04\x8d" + struct.pack("Q", 1 << 62) + b"x.", "cut short", id="long"),
        pytest.param(b"\x80\x04K\1K\2a.", "cannot hold", id="append to a number"),
        pytest.param(b"\x80\x04}(Nu.", "no value", id="odd dict"),
        pytest.param(b"\x80\x04]e.", "never began", id="no mark"),
        pytest.param(b"\x80\x04" + b"]" * MiB + b"a" * (MiB - 1) + b".", "not a dict", id="deep"),
        pytest.param(b"\x80\x04]\x94h\0a.", "segments[0], it is not a dict", id="cycle"),
        pytest.param(b"\x80\x04" + b"]" * (6 * MiB), "more values", id="empty lists"),
    ],
)
def test_a_broken_pickle(refusal, content, cause):
    refusal(content, cause)


def test_values_that_are_shared_over_and_over(refusal):
    laughs = ["ha"]
    for _ in range(60):
        laughs = [laughs, laughs]
    refusal({"segments": laughs}, "not a dict")
    segment = hand.segment(0, *[hand.gap(512)] * MANY)
    refusal({"segments": [segment] * MANY}, "over and over")
    wide = {**hand.entry("snapshot", 0, 0), **dict.fromkeys(range(MANY))}
    refusal({"segments": [], "device_traces": [[wide] * MANY]}, "over and over")


def test_a_huge_stack_is_cut(tmp_path):
    value = hand.whole()
    value["device_traces"][0][2]["frames"] = hand.frames(1, "x" * MiB + ".py") * MANY
    value["device_traces"][0][2]["frames"][0]["filename"] = "<" + "x" * MiB
    [device] = report_of(hand.save(tmp_path / "deep.pickle", value))["devices"]
    stack = device["in_use"]["at_peak"][0]["stack"]
    assert (len(stack), len(stack[0]["file"])) == (512, 4096)


@pytest.mark.parametrize(
    ("route", "wrong", "cause"),
    [
        ("segments", 3, "segments is not a list"),
        ("segments 0 total_size", 1 << 60, "in segments[0], total_size is not"),
        ("segments 0 total_size", 30 * MiB, "do not add up"),
        ("segments 0 address", -1, "address is not"),
        ("segments 0 device", 64, "64 devices"),
        ("segments 0 blocks 1 size", 13 * MiB, "in segments[0].blocks[1], it ends beyond"),
        ("segments 0 blocks 0 state", "odd", "state"),
        ("segments 0 blocks 0 requested_size", 9 * MiB, "requested_size"),
        ("device_traces 0", {}, "in device_traces[0], it is not a list"),
        ("device_traces 0 2 size", 1 << 200, "in device_traces[0][2], size is not"),
        ("device_traces 0 2 size", "12", "size is not"),
        ("device_traces 0 2 size", 1.5, "size is not"),
        ("device_traces 0 2 action", None, "action is not a string"),
        ("device_traces 0 2 time_us", 1 << 62, "time_us"),
        ("device_traces 0 2 frames", 7, "frames is not a list"),
        ("device_traces 0 2 frames 0 name", b"f", "frames[0], name is not a string"),
    ],
)
def test_a_wrong_value_is_named_by_its_place(refusal, route, wrong, cause):
    value = inner = hand.whole()
    *outer, last = [int(step) if step.isdigit() else step for step in route.split()]
    for step in outer:
        inner = inner[step]
    inner[last] = wrong
    refusal(value, cause)


def test_a_pickle_of_something_else(refusal):
    refusal({"epoch": 3}, "has no 'segments'")
    refusal(7, "not a dict")
    refusal({"segments": [], "device_traces": [[]]}, "empty snapshot")
    refusal([hand.segment(offset, hand.gap(1024)) for offset in (0, 512)], "segments overlap")


@pytest.mark.parametrize(
    ("content", "command"),
    [
        pytest.param(lzma.compress(SOUND), "xz -dk", id="xz"),
        pytest.param(gzip.compress(SOUND), "gzip -dk", id="gzip"),
        pytest.param(bz2.compress(SOUND), "bzip2 -dk", id="bzip2"),
        pytest.param(b"PK\3\4", "unzip", id="zip"),
    ],
)
def test_a_compressed_file_gets_the_command_that_unpacks_it(refusal, content, command):
    refusal(content, "is compressed", command, name="download")
