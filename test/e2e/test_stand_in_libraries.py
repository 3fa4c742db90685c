"""The stand-ins for cuBLAS, cuDNN and NCCL, and what is read back in a process like PyTorch's."""

import json
import sys

import pytest

from harness import PYTHON_PATH, MiB, assert_matches_books, findings, output_of, profile

PRELUDE = """
import json, os, struct
from ctypes import *
from driver_api import allocate, driver, free, launch
lib = CDLL(None)
P, N = c_void_p, c_size_t

def made(function, *rest):
    handle = P()
    assert function(byref(handle), *rest) == 0
    return handle

def put(address, *numbers):
    data = struct.pack(f"{len(numbers)}q", *numbers)
    assert driver().cuMemcpyHtoD_v2(P(address), data, N(len(data))) == 0

def get(address, count):
    numbers = (c_int64 * count)(*[-1] * count)
    assert driver().cuMemcpyDtoH_v2(numbers, P(address), N(8 * count)) == 0
    return list(numbers)

def launch_pytorchs():
    driver().gpumem_sim_distrust_uploads()
    launch()

def say(*values):
    print(json.dumps(values))
"""
TWO_RANKS = """
INT64, SUM, MAX = 4, 0, 2
comms = (P * 2)()
assert lib.ncclCommInitAll(comms, 2, None) == 0
buffers = [allocate(8 << 20, rank) for rank in (0, 1)]
put(buffers[0], 1, 20, 0, 0)
put(buffers[1], 300, 4, 0, 0)

def together(call):
    lib.ncclGroupStart()
    for rank in (0, 1):
        assert call(rank, P(buffers[rank]), P(comms[rank])) == 0
    return lib.ncclGroupEnd()
"""


def simulate(capture, code, gpu="h100x2", options=()):
    command = sys.executable, "-c", PRELUDE + code
    run = profile(capture, *command, gpu=gpu, options=options, env=PYTHON_PATH)
    assert run.status == 0, run.stderr
    return run


def caveats(run, word):
    return [caveat for caveat in run.report["simulated"]["caveats"] if word in caveat]


@pytest.mark.parametrize("gpu, own", [("h100", 64), ("t4", 8)])
def test_cublas_holds_memory_launches_kernels_and_says_what_was_guessed(capture, gpu, own):
    code = """
handle, dot = made(lib.cublasCreate_v2), c_double(5)
assert lib.cublasSgemm_v2(handle) == lib.cublasSgemm_v2(handle) == 0
assert lib.cublasDdot_v2(handle, 1, None, 1, None, 1, byref(dot)) == 0
say(dot.value, lib.cublasSgemm_v2(None), lib.cublasDestroy_v2(handle))"""
    run = simulate(capture, code, gpu)
    assert json.loads(run.stdout) == [0, 7, 0]
    [device] = run.sound()["devices"]
    assert (device["peak"], device["leaks"]) == (own * MiB, [])
    launches = {kernel["name"]: kernel["launches"] for kernel in run.report["kernels"]}
    assert launches == {"cublasSgemm_v2": 2, "cublasDdot_v2": 1}
    [guess] = caveats(run, "guessed")
    assert "cuBLAS" in guess and f" {own} MiB" in guess
    assert len(caveats(run, "a result that it did not compute")) == 1
    assert_matches_books(run)


GRAPH_COPY = """
stream, host = made(driver().cuStreamCreate, 1), c_int64()
assert driver().cuStreamBeginCapture_v2(stream, 0) == 0
assert driver().{}(*{}, N(8), stream) == 0
graph = P()
assert driver().cuStreamEndCapture(stream, byref(graph)) == 0
ready = made(driver().cuGraphInstantiateWithFlags, graph, N(0))
launch()
assert driver().cuGraphLaunch(ready, stream) == 0"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("put(block, 1); launch()", None),
        ("get(block, 1); launch()", None),
        ("launch(); get(block, 1)", "read values back"),
        ("made(driver().cuMemAllocHost_v2, N(8))", None),
        ("made(driver().cuMemAllocHost_v2, N(8)); launch()", "managed, pinned or shared"),
        ("launch(); made(driver().cuMemAllocManaged, N(8), 1)", "managed, pinned or shared"),
        ("made(driver().cuMemAllocHost_v2, N(8)); launch_pytorchs()", None),
        (GRAPH_COPY.format("cuMemcpyHtoDAsync_v2", "(P(block), byref(host))"), None),
        (GRAPH_COPY.format("cuMemcpyDtoHAsync_v2", "(byref(host), P(block))"), "A graph copied"),
    ],
)
def test_kernels_that_did_not_run_are_a_caveat_only_if_the_host_can_tell(capture, code, expected):
    run = simulate(capture, "block = allocate(8)\n" + code)
    assert [expected in caveat for caveat in caveats(run, "")] == ([True] if expected else [])


def test_a_library_that_the_program_opens_gives_the_stand_ins(capture, tmp_path):
    (source := tmp_path / "real.c").write_text(
        "int cudnnCreate() { return 77; } int cudnnGetVersion() { return 88; }"
    )
    output_of("cc", "-shared", "-fPIC", "-o", tmp_path / "libcudnn.so", source)
    code = f"""
real = CDLL({str(tmp_path / "libcudnn.so")!r})
created, has_card = real.cudnnCreate(byref(P())), os.path.exists("/dev/nvidiactl")
say(created, real.cudnnGetVersion(), hasattr(real, "cudnnDestroy"), has_card)"""
    assert json.loads(simulate(capture, code).stdout) == [0, 88, False, True]


def test_a_library_call_without_a_stand_in_fails_and_is_named(capture):
    run = simulate(capture, "allocate(1); say(lib.cudnnReduceTensor(made(lib.cudnnCreate)))")
    assert json.loads(run.stdout) == [3000]
    [finding] = findings(run.report, "unimplemented_call")
    assert "cudnnReduceTensor" in finding["message"]
    assert run.report["simulated"]["caveats"] == [finding["message"]]


@pytest.mark.parametrize(
    "call, expected",
    [
        ("AllReduce(b, b, N(2), INT64, SUM, c, None)", [[301, 24, 0, 0]] * 2),
        ("Reduce(b, b, N(2), INT64, MAX, 1, c, None)", [[1, 20, 0, 0], [300, 20, 0, 0]]),
        ("ReduceScatter(b, b, N(1), INT64, SUM, c, None)", [[301, 20, 0, 0], [24, 4, 0, 0]]),
        ("Broadcast(b, b, N(2), INT64, 1, c, None)", [[300, 4, 0, 0]] * 2),
        ("AllGather(b, b, N(2), INT64, c, None)", [[1, 20, 300, 4]] * 2),
        ("AlltoAll(b, b, N(1), INT64, c, None)", [[1, 300, 0, 0], [20, 4, 0, 0]]),
        ("Gather(b, b, N(2), INT64, 0, c, None)", [[1, 20, 300, 4], [300, 4, 0, 0]]),
        ("Scatter(b, b, N(1), INT64, 1, c, None)", [[300, 20, 0, 0], [4, 4, 0, 0]]),
        (
            "Recv(b, N(1), INT64, 1 - r, c, None) or lib.ncclSend(b, N(1), INT64, 1 - r, c, None)",
            [[300, 20, 0, 0], [1, 4, 0, 0]],
        ),
    ],
)
def test_small_transfers_cross_between_ranks(capture, call, expected):
    code = (
        f"assert together(lambda r, b, c: lib.nccl{call}) == 0; say(*[get(b, 4) for b in buffers])"
    )
    run = simulate(capture, TWO_RANKS + code)
    assert json.loads(run.stdout) == expected
    run.sound()
    assert caveats(run, "zeros") == []


def test_a_large_transfer_gives_zeros_and_a_caveat(capture):
    code = """
assert together(lambda r, b, c: lib.ncclAllReduce(b, b, N(1 << 20), INT64, SUM, c, None)) == 0
say(*get(buffers[0], 2))"""
    run = simulate(capture, TWO_RANKS + code)
    assert json.loads(run.stdout) == [0, 0]
    assert len(caveats(run, "NCCL's transfers")) == 1


def test_a_split_orders_ranks_by_key(capture):
    code = """
parts, ranks = [P(), P()], [c_int(), c_int()]
assert together(lambda r, b, c: lib.ncclCommSplit(c, 7, -r, byref(parts[r]), None)) == 0
for part, rank in zip(parts, ranks):
    assert lib.ncclCommUserRank(part, byref(rank)) == lib.ncclCommDestroy(part) == 0
say(*[rank.value for rank in ranks])"""
    assert json.loads(simulate(capture, TWO_RANKS + code).stdout) == [1, 0]


def test_ranks_that_disagree_on_a_size_make_the_report_unreliable(capture):
    code = "say(together(lambda r, b, c: lib.ncclBroadcast(b, b, N(1 + r), INT64, 0, c, None)))"
    run = simulate(capture, TWO_RANKS + code)
    assert json.loads(run.stdout) == [4]
    [reason] = run.report["reasons"]
    assert "ncclBroadcast" in reason


def test_a_rank_whose_peer_has_gone_gets_an_error_and_does_not_hang(capture):
    code = """
lib.ncclCommAbort(P(comms[1]))
say(lib.ncclRecv(P(buffers[0]), N(1), INT64, 1, P(comms[0]), None))"""
    assert json.loads(simulate(capture, TWO_RANKS + code).stdout) == [6]


@pytest.mark.parametrize(
    "kernel, expected",
    [
        ("launch", [[1, 2, 3], [1, 2], [2], [4], [4, 0], [5]]),
        ("launch_pytorchs", [[1, 2, 3], [0, 0], [0], [0], [0, 0], [5]]),
    ],
)
def test_after_pytorchs_kernels_only_whole_or_new_uploads_are_read_back(capture, kernel, expected):
    code = f"""
a = allocate(4096)
put(a, 1, 2, 3); put(a + 512, 4)
{kernel}()
put(a + 1024, 5, 6)
say(get(a, 3), get(a, 2), get(a + 8, 1), get(a + 512, 1), get(a + 512, 2), get(a + 1024, 1))"""
    assert json.loads(simulate(capture, code).stdout) == expected


@pytest.mark.parametrize("kernel, third", [("launch", 7), ("launch_pytorchs", 0)])
def test_pytorchs_large_uploads_are_kept_only_while_there_is_room(capture, kernel, third):
    code = f"""
size = 200 << 20
blocks = [allocate(size) for _ in range(4)]
{kernel}()
data = bytearray(size)
data[0] = 7
def upload(block):
    assert driver().cuMemcpyHtoD_v2(P(block), (c_char * size).from_buffer(data), N(size)) == 0
    return get(block, 1)[0]
first = [upload(block) for block in blocks[:3]]
free(blocks[0])
say(*first, upload(blocks[3]))"""
    run = simulate(capture, code)
    assert json.loads(run.stdout) == [7, 7, third, 7]
    assert len(caveats(run, "lost their contents")) == (third == 0)
