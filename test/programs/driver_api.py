"""The few driver calls that the Python tests' programs need, with nothing to install."""

import ctypes
import functools


@functools.cache
def driver():
    library = ctypes.CDLL("libcuda.so.1")
    assert library.cuInit(0) == 0
    return library


def allocate(size, device=0):
    context, address = ctypes.c_void_p(), ctypes.c_uint64()
    assert driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    assert driver().cuCtxSetCurrent(context) == 0
    assert driver().cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0
    return address.value


def free(address):
    assert driver().cuMemFree_v2(ctypes.c_uint64(address)) == 0


def spike(size, device=0):
    free(allocate(size, device))


def _pool_call(index, *arguments):
    """Through gpumem_functions, as a pool in a C extension would."""
    api = ctypes.CDLL(None).gpumem_api
    api.restype = ctypes.POINTER(ctypes.c_void_p)
    function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * len(arguments))(api()[index])
    assert function(*arguments) == 0


def hand_out(address, size):
    _pool_call(11, address, size)


def take_back(address):
    _pool_call(12, address)


def allocate_managed(size):
    spike(1)
    assert (
        driver().cuMemAllocManaged(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size), 1) == 0
    )


def launch():
    code = b".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry noop() { ret; }\n"
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver().cuModuleLoadData(ctypes.byref(module), code) == 0
    assert driver().cuModuleGetFunction(ctypes.byref(function), module, b"noop") == 0
    assert driver().cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0
