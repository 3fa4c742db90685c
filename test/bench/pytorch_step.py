"""pytorch_step.py [history]: trains 24 layers.

For each line that it reads it takes a few steps, and prints the CPU time of one, in ms. At the end
it prints how often a tensor was allocated or freed, and with PyTorch's own history the snapshot's
bytes for each of its events.
"""

import pickle
import sys
import time

import torch

STEPS = 3
with torch.device("cuda"):
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 24, enable_nested_tensor=False)
    batch = torch.empty(8, 64, 256)
optimizer = torch.optim.Adam(model.parameters())
has_history = sys.argv[1:] == ["history"]
if has_history:
    torch.cuda.memory._record_memory_history(stacks="python")


def step():
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()


for _ in sys.stdin:
    step()  # another process has had the caches
    start = time.process_time()
    for _ in range(STEPS):
        step()
    print(1000 * (time.process_time() - start) / STEPS, flush=True)

if has_history:
    snapshot = torch.cuda.memory._snapshot()
    print(len(pickle.dumps(snapshot)) / len(snapshot["device_traces"][0]))
else:
    counts = torch.cuda.memory_stats()
    print(counts["allocation.all.allocated"] + counts["allocation.all.freed"])
