"""Snapshots that are written by hand, in the layout that PyTorch documents."""

import pickle

MiB = 1 << 20
BASE = 0x7F0000000000
START = 1_700_000_000_000_000


def frames(line, file="/job/train.py"):
    return [{"name": "<module>", "filename": file, "line": line}] if line else []


def entry(action, offset, size, line=0, **others):
    place = {"device_free": offset} if action == "oom" else {"addr": BASE + offset}
    return {"action": action, **place, "size": size, "stream": 0, "frames": frames(line), **others}


def freed(offset, size):
    return [entry("free_requested", offset, size, 99), entry("free_completed", offset, size, 99)]


def block(size, line=0, requested=None, state="active_allocated"):
    requested = requested or size
    return {"size": size, "requested_size": requested, "state": state, "frames": frames(line)}


def gap(size):
    return block(size, state="inactive")


def segment(offset, *blocks, **others):
    total = sum(one["size"] for one in blocks)
    fields = {"device": 0, "address": BASE + offset, "total_size": total, "stream": 0}
    return {**fields, "blocks": list(blocks), **others}


def snapshot(segments, *traces, **others):
    """Entry number N comes at 10 N microseconds."""
    timed = [
        [{"time_us": START + 10 * number, **one} for number, one in enumerate(trace)]
        for trace in traces
    ]
    return {"segments": segments, "device_traces": timed, **others}


def save(file, value, protocol=4):
    file.write_bytes(pickle.dumps(value, protocol))
    return file


def whole():
    """Line 2's block takes the last half MiB of its segment too. The peak is 20 MiB and 512 B."""
    trace = [
        entry("segment_alloc", 0, 20 * MiB, 1),
        entry("alloc", 0, 8 * MiB - 100, 1),
        entry("alloc", 8 * MiB, 11 * MiB + MiB // 2, 2),
        entry("segment_alloc", 32 * MiB, 2 * MiB, 3),
        entry("alloc", 32 * MiB, 4, 3),
        *freed(8 * MiB, 11 * MiB + MiB // 2),
        *freed(32 * MiB, 4),
        entry("segment_free", 32 * MiB, 2 * MiB),
    ]
    return snapshot([segment(0, block(8 * MiB, 1, 8 * MiB - 100), gap(12 * MiB))], trace)


def without_start(value, entries):
    return {**value, "device_traces": [trace[entries:] for trace in value["device_traces"]]}


def expandable():
    """A block spans two mappings, and pages go back from the middle. The peak is 90 MiB of 100."""
    trace = [
        entry("segment_map", 0, 40 * MiB, 1),
        entry("alloc", 0, 10 * MiB, 1),
        entry("segment_map", 40 * MiB, 60 * MiB, 2),
        entry("alloc", 10 * MiB, 70 * MiB, 2),
        entry("alloc", 80 * MiB, 10 * MiB, 3),
        *freed(10 * MiB, 70 * MiB),
        entry("segment_unmap", 20 * MiB, 60 * MiB),
    ]
    segments = [
        segment(offset, block(10 * MiB, line), gap(10 * MiB), is_expandable=True)
        for offset, line in [(0, 1), (80 * MiB, 3)]
    ]
    return snapshot(segments, trace)


def refused(size, device_free):
    """Four segments of 20 MiB each hold 2 MiB when a request fails."""
    offsets = range(0, 128 * MiB, 32 * MiB)
    trace = [
        entry(action, offset, size, 1)
        for offset in offsets
        for action, size in [("segment_alloc", 20 * MiB), ("alloc", 2 * MiB)]
    ]
    segments = [segment(offset, block(2 * MiB, 1), gap(18 * MiB)) for offset in offsets]
    return snapshot(segments, [*trace, entry("oom", device_free, size, 7)])


def leaking(steps=10):
    """Line 5 keeps 2 MiB in each step of an optimizer's."""
    trace, marks = [entry("segment_alloc", 0, 100 * MiB, 1)], []
    for step in range(steps):
        trace.append(entry("alloc", step * 2 * MiB, 2 * MiB, 5))
        for stage, delay in [("START", -8), ("END", -2)]:
            time = START + 10 * len(trace) + delay
            marks.append({"name": "Optimizer.step#SGD.step", "stage": stage, "time_us": time})
    blocks = [block(2 * MiB, 5) for _ in range(steps)] + [gap((100 - 2 * steps) * MiB)]
    return snapshot([segment(0, *blocks)], trace, external_annotations=marks)
