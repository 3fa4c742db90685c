"""many_scopes.py COUNT: eight steps, each with that many scopes that allocate."""

import ctypes
import sys

import gpumem

own = ctypes.CDLL(None)


def allocate(size: int) -> ctypes.c_uint64:
    address = ctypes.c_uint64()
    assert own.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0
    return address


@gpumem.scope("step")
def step(count: int) -> None:
    kept = []
    for number in range(count):
        with gpumem.scope(f"block {number}"):
            kept.append(allocate(512 * (1 + number % 61)))
            own.cuMemFree_v2(allocate(4096))
    for address in kept:
        own.cuMemFree_v2(address)


context = ctypes.c_void_p()
own.cuInit(0)
own.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
own.cuCtxSetCurrent(context)
for _ in range(8):
    step(int(sys.argv[1]))
