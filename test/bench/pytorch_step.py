"""pytorch_step.py [history]: prints the CPU time of one training step of 24 layers, in ms."""

import sys
import time

import torch

STEPS = 20
with torch.device("cuda"):
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 24, enable_nested_tensor=False)
    batch = torch.empty(8, 64, 256)
optimizer = torch.optim.Adam(model.parameters())
if sys.argv[1:] == ["history"]:
    torch.cuda.memory._record_memory_history(stacks="python")

times = []
for _ in range(STEPS):
    start = time.process_time()
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
    times.append(time.process_time() - start)
print(1000 * sorted(times)[STEPS // 2])
