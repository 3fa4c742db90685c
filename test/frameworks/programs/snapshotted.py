"""snapshotted.py FILE STACKS: trains, uses a second device and stream, runs out, and dumps."""

import json
import random
import sys
import time

import torch

MiB = 1 << 20
torch.cuda.memory._record_memory_history(stacks=sys.argv[2])


def tensor(size, device=0):
    return torch.empty(size, dtype=torch.uint8, device=device)


def train():
    layers = [torch.nn.Linear(2040, 2040, device=0) for _ in range(6)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters(), foreach=True)
    for _ in range(3):
        model(torch.ones(50, 2040, device=0)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


def churn(device):
    """Sizes of every class, many of which leave a rest that is too small to split off."""
    draw, side, kept = random.Random(1), torch.cuda.Stream(device), {}
    for turn in range(400):
        size = draw.randrange(1, draw.choice([600, MiB, 4 * MiB, 12 * MiB, 50 * MiB]))
        with torch.cuda.stream(side if turn % 5 == 0 else None):
            kept[turn % 31] = tensor(size, device)
        if turn % 7 == 0:
            kept[turn % 31].record_stream(side)
        if turn % 150 == 100:
            torch.cuda.empty_cache()
    return kept


devices = range(min(torch.cuda.device_count(), 2))
train()
kept = churn(devices[-1])
try:
    tensor(1 << 40)
except torch.OutOfMemoryError:
    last = tensor(3 * MiB)
torch.cuda.memory._dump_snapshot(sys.argv[1])
names = ["allocated_bytes.all.peak", "reserved_bytes.all.peak", "allocated_bytes.all.current"]
print(json.dumps([[torch.cuda.memory_stats(one)[name] for name in names] for one in devices]))
# PyTorch 2.16 aborts if its autograd thread is still tidying up when the interpreter ends.
time.sleep(0.1)
