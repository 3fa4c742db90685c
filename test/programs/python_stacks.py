"""Allocates from many kinds of frame, each time another size, and prints the interpreter's own
stack for each size. It runs on Python 3.8 too."""

import asyncio
import ctypes
import json
import sys
import threading

driver = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
stacks = {}


def allocate():
    size = len(stacks) + 1
    stacks[size] = None
    driver.cuCtxSetCurrent(context)
    address = ctypes.byref(ctypes.c_uint64())
    # On one line, and the first call lets go of the GIL.
    failed, stacks[size] = driver.cuMemAlloc_v2(address, ctypes.c_size_t(size)), own_stack()
    assert not failed


def own_stack():
    frames, frame = [], sys._getframe(1)
    while frame:
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        frames.append([name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return frames


class Model:
    def __init__(self, wanted=True):
        if wanted:
            allocate()

    def __call__(self):
        return [allocate() for _ in range(1)]

    def __del__(self):
        if getattr(self, "last_words", False):
            allocate()


def batches():
    yield allocate()
    yield from map(lambda _: allocate(), [1])


async def serve():
    await asyncio.sleep(0)
    allocate()


def descend(depth):
    return descend(depth - 1) if depth else allocate()


def größe_模型():
    allocate()


def warm():
    """Once the interpreter has specialised these calls, they take other paths."""
    for number in range(3000):
        Model(number == 2999)


def main():
    Model()()
    list(batches())
    asyncio.run(serve())
    descend(100)
    größe_模型()
    warm()
    Model(False).last_words = True
    thread = threading.Thread(target=allocate)
    thread.start()
    thread.join()
    # Each is gone before the next is made, most likely at the same address.
    for number in range(30):
        source = "\n" * (number % 3) + "allocate()"
        exec(compile(source, f"made_{number // 3}_\U0001f600.py", "exec"))


main()
print(json.dumps(stacks))
