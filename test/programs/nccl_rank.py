"""One rank of a job that uses NCCL itself: nccl_rank.py CODE [VERSION]

With a VERSION, the environment's FAKE_NCCL is loaded as NVIDIA's library, and claims to be that.
"""

import contextlib
import json
import os
import sys
from ctypes import CDLL, RTLD_GLOBAL, Structure, byref, c_char, c_int, c_int64, c_size_t, c_void_p

from driver_api import allocate, driver, free

INT8, INT64, SUM = 0, 4, 0
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
if sys.argv[2:]:
    c_int.in_dll(CDLL(os.environ["FAKE_NCCL"], RTLD_GLOBAL), "version").value = int(sys.argv[2])
nccl = CDLL(None)
stream = c_void_p()


class UniqueId(Structure):
    _fields_ = [("bytes", c_char * 128)]


def call(name, *arguments):
    assert getattr(nccl, f"nccl{name}")(*arguments) == 0, name


def all_reduce(count, kind=INT8):
    call("AllReduce", source, target, c_size_t(count), kind, SUM, comm, stream)


def all_gather(count, kind=INT8):
    call("AllGather", source, target, c_size_t(count), kind, comm, stream)


def all_to_all(count, kind=INT8):
    call("AlltoAll", source, target, c_size_t(count), kind, comm, stream)


def broadcast(root):
    call("Broadcast", source, source, c_size_t(1), INT64, root, comm, stream)


def send(peer):
    call("Send", source, c_size_t(1), INT64, peer, comm, stream)


def receive(peer):
    call("Recv", target, c_size_t(1), INT64, peer, comm, stream)


@contextlib.contextmanager
def capturing():
    assert driver().cuStreamCreate(byref(stream), 1) == 0
    assert driver().cuStreamBeginCapture_v2(stream, 0) == 0
    yield
    assert driver().cuStreamEndCapture(stream, byref(c_void_p())) == 0


def put(*numbers):
    array = (c_int64 * len(numbers))(*numbers)
    assert driver().cuMemcpyHtoD_v2(source, array, c_size_t(8 * len(numbers))) == 0


def get(buffer, count):
    array = (c_int64 * count)()
    assert driver().cuMemcpyDtoH_v2(array, buffer, c_size_t(8 * count)) == 0
    return list(array)


def free_bytes():
    left = c_size_t()
    assert driver().cuMemGetInfo_v2(byref(left), byref(c_size_t())) == 0
    return left.value


def say(value):
    os.write(1, f"{json.dumps([rank, value])}\n".encode())


own = allocate(64 << 20, int(os.environ["LOCAL_RANK"]))
source, target, comm = c_void_p(own), c_void_p(own + (32 << 20)), c_void_p()
call("CommInitRank", byref(comm), size, UniqueId(), rank)
exec(sys.argv[1])
call("CommDestroy", comm)
free(own)
