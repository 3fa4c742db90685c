"""Writes a snapshot of any size, with about as many bytes to an entry as PyTorch's own have."""

import pickle
import random

MiB = 1 << 20
BASE = 0x7F0000000000
BLOCKS = 2000  # of a step; each has a stack of its own
DEPTH = 55


def step(time, stacks):
    """Blocks are made in a row and freed from the last, as activations are."""
    places = [(BASE + number * 2 * MiB, stack) for number, stack in enumerate(stacks)]
    # PyTorch shares the frames, and a free's two entries share their list.
    events = [("alloc", address, list(stack)) for address, stack in places]
    for address, stack in reversed(places):
        frames = list(stack)
        events += [("free_requested", address, frames), ("free_completed", address, frames)]
    for number, (action, address, frames) in enumerate(events):
        fields = {"action": action, "addr": address, "size": 2 * MiB, "stream": 0}
        fields |= {"time_us": time + number, "compile_context": "N/A", "user_metadata": ""}
        yield {**fields, "frames": frames}


def write(file, size):
    """Gives the number of entries."""
    draw = random.Random(1)
    native = "at::native::operator_{}(at::Tensor const&, c10::ArrayRef<long>)"
    frames = [{"name": native.format(n), "filename": "??", "line": 0} for n in range(300)]
    frames += [{"name": "forward", "filename": "/job/model.py", "line": n} for n in range(1, 100)]
    stacks = [draw.choices(frames, k=DEPTH) for _ in range(BLOCKS)]
    total = (BLOCKS + 1) * 2 * MiB
    segment = {"device": 0, "address": BASE, "total_size": total, "stream": 0}
    segment["blocks"] = [{"size": total, "state": "inactive"}]
    trace = [{"action": "segment_alloc", "addr": BASE, "size": total, "time_us": 1 << 50}]
    trace += step(1 << 50, stacks)
    per_step = len(pickle.dumps([*trace, *step(1 << 50, stacks)])) - len(pickle.dumps(trace))
    for number in range(1, size // per_step + 1):
        trace += step((1 << 50) + number * 10_000, stacks)
    with open(file, "wb") as out:
        pickle.dump({"segments": [segment], "device_traces": [trace]}, out, 4)
    return len(trace)
