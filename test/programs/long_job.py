"""long_job.py STEPS [EVENT=STEP ...]: trains in a pool of its own, with scopes for layers.

At its step, `peak` takes a large batch, `failure` asks for too much, `label` says what the first
block is for, and `kill` ends the process in the middle of a layer.
"""

import ctypes
import os
import signal
import sys

from driver_api import allocate, driver, free

import gpumem

KiB, MiB = 1 << 10, 1 << 20
api = ctypes.CDLL(None).gpumem_api
api.restype = ctypes.POINTER(ctypes.c_void_p)
hand_out = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t)(api()[11])
take_back = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t)(api()[12])
moments = dict(word.split("=") for word in sys.argv[2:])

workspace = allocate(3 * MiB)
weights, scratch = allocate(8 * MiB), allocate(8 * MiB)
hand_out(weights + 4 * MiB, 700 * KiB)
for index in range(2):
    with gpumem.scope(f"load {index}"):
        hand_out(weights + index * MiB, 100 * KiB)
        gpumem.label(weights + index * MiB, "parameters")
free(workspace)


def layer(index, happens):
    with gpumem.scope(f"layer {index}"):
        hand_out(scratch + index * MiB, 200 * KiB)
        for number in range(250):
            hand_out(scratch + 4 * MiB, KiB + number)
            take_back(scratch + 4 * MiB)
        if index == 1 and happens("peak"):
            segment = allocate(16 * MiB)
            hand_out(segment + MiB, 9 * MiB)
            take_back(segment + MiB)
            free(segment)
        if index == 1 and happens("failure"):
            driver().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(1 << 40))
        if index == 1 and happens("kill"):
            os.kill(os.getpid(), signal.SIGKILL)


for step in range(int(sys.argv[1])):

    def happens(event, step=step):
        return moments.get(event) == str(step)

    with gpumem.scope("step"):
        layer(0, happens)
        layer(1, happens)
        take_back(scratch)
        take_back(scratch + MiB)
    if happens("label"):
        gpumem.label(weights + 4 * MiB, "updater_state")
