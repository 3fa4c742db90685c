"""Makes the capture of a large job out of a small one's, by copying its ranks to other hosts."""

import os
import shutil
import struct
from pathlib import Path

from measure import GPUMEM, run
from turns import TORCH_PYTHON

HEADER = 72  # of a summary; include/gpumem/format/summary.h has its layout
RECORD = struct.Struct("<4I")


def checksum(data):
    total, totals = 1, 0
    for byte in data:
        total += byte
        totals += total
    return (total * 0x9E3779B97F4A7C15 + totals * 0xC2B2AE3D27D4EB4F) % 2**64 >> 32


def number_at(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        shift, at = shift + 7, at + 1
        if data[at - 1] < 128:
            return value, at


def moved(summary, host, first_rank):
    """The same summary of another host and rank. The command gives up the bytes that those take."""
    _, kind, size, sealed_size = RECORD.unpack_from(summary, HEADER)
    start = HEADER + RECORD.size
    sealed, at = summary[start : start + sealed_size], 0
    for _ in range(3):
        _, at = number_at(sealed, at)
    front, texts = sealed[:at], []
    for _ in range(3):
        length, at = number_at(sealed, at)
        texts.append(sealed[at : at + length])
        at += length
    rank, at = number_at(sealed, at)

    def two_bytes(value):
        return bytes([value & 127 | 128, value >> 7])

    def text(value):
        return two_bytes(len(value)) + value

    front += text(host.encode()) + text(texts[1])
    back = (two_bytes(rank + first_rank) if rank else b"\0") + sealed[at:]
    room = sealed_size - len(front) - len(back) - 2
    sealed = front + text(texts[2][-room:].rjust(room, b"/")) + back
    fields = struct.pack("<3I", kind, size, sealed_size)
    record = struct.pack("<I", checksum(fields + sealed)) + fields + sealed
    return summary[:HEADER] + record + summary[start + sealed_size :]


def record_four_ranks(capture, *arguments):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    launcher = [TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=4"]
    job = [*launcher, Path(__file__).with_name("fsdp_job.py"), *arguments]
    run(GPUMEM, "run", "--simulate", "h100x4", "-o", capture, *job, HF_HUB_OFFLINE=1)


def multiply(small, large, ranks_on_a_host, hosts):
    large.mkdir(exist_ok=True)
    for file in small.iterdir():
        if not file.name.startswith(("process-", "simulator-")):
            if file.name != "report.json":
                shutil.copy(file, large)
            continue
        kind, _, rest = file.name.partition("-")
        for host in hosts:
            copy = large / f"{kind}-node{host:03}-{rest}"
            if file.suffix == ".summary":
                name = f"node{host:03}"
                copy.write_bytes(moved(file.read_bytes(), name, host * ranks_on_a_host))
            else:
                copy.hardlink_to(file)
