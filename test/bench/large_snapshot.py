"""Writes a snapshot of any size. Python's pickler would need many times that in memory."""

import pickle
import random
import struct

MiB = 1 << 20
BASE = 0x7F0000000000
BLOCKS = 2000  # of a step; each has a stack of its own
DEPTH = 55


class Trace:
    """As in PyTorch's files, texts and frames are written once and then referred to."""

    def __init__(self, out):
        self.out, self.known, self.notes, self.entries = out, {}, 0, 0

    def note(self):
        self.notes += 1
        return pickle.MEMOIZE

    def shared(self, key, make):
        if key in self.known:
            return self.known[key]
        first = make()
        number = self.notes
        self.known[key] = b"h%c" % number if number < 256 else b"j" + struct.pack("<I", number)
        return first + self.note()

    def value(self, value):
        if isinstance(value, str):
            return self.shared(value, lambda: b"\x8c%c" % len(value) + value.encode())
        return b"\x8a\x07" + value.to_bytes(7, "little") if value >> 8 else b"K%c" % value

    def pairs(self, **fields):
        return b"".join(self.value(part) for pair in fields.items() for part in pair)

    def frame(self, number):
        name = f"at::native::operator_{number}(at::Tensor const&, c10::ArrayRef<long>)"
        fields = {"name": name, "filename": "??", "line": 0}
        if number % 4 == 0:
            fields = {"name": "forward", "filename": "/job/model.py", "line": number + 1}
        return self.shared(number, lambda: b"}(" + self.pairs(**fields) + b"u")

    def step(self):
        """Blocks are made in a row and freed from the last, as activations are."""
        draw = random.Random(1)
        stacks = [draw.choices(range(200), k=DEPTH) for _ in range(BLOCKS)]
        events = [("alloc", block) for block in range(BLOCKS)]
        for block in reversed(range(BLOCKS)):
            events += [("free_requested", block), ("free_completed", block)]
        for action, block in events:
            start = self.pairs(action=action, addr=BASE + block * 2 * MiB, size=2 * MiB, stream=0)
            start += self.value("frames") + b"]("
            if action != "free_completed":
                start += b"".join(map(self.frame, stacks[block]))
            yield b"}(" + start + b"e" + self.value("time_us")

    def write(self, starts):
        for start in starts:
            self.entries += 1
            # The pickler notes each dict, though nothing refers to it again.
            time = self.value((1 << 50) + self.entries)
            self.out.write(start + time + b"u" + self.note() + b"a")


def write(file, size):
    """Gives the number of entries."""
    total = (BLOCKS + 1) * 2 * MiB
    with open(file, "wb") as out:
        trace = Trace(out)
        out.write(b"\x80\x04}(" + trace.value("device_traces") + b"]]")
        first = trace.pairs(action="segment_alloc", addr=BASE, size=total)
        trace.write([b"}(" + first + trace.value("time_us")])
        trace.write(trace.step())
        step = list(trace.step())
        while out.tell() < size:
            trace.write(step)
        out.write(b"a" + trace.value("segments") + b"]}(")
        out.write(trace.pairs(device=0, address=BASE, total_size=total) + trace.value("blocks"))
        out.write(b"]}(" + trace.pairs(size=total, state="inactive") + b"uauau.")
    return trace.entries
