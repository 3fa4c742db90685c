"""many_layers.py COUNT: trains that many small layers for eight steps."""

import sys

import torch

with torch.device("cuda"):
    model = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(int(sys.argv[1]))))
    batch = torch.empty(8, 32)
optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
for _ in range(8):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
