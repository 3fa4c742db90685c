"""long_training.py STEPS [EVENT=STEP ...]: at its step, `peak` takes a large batch, `failure` takes
one that does not fit, and `kill` ends the process before the backward pass.
"""

import os
import signal
import sys
import time

import torch
from torch import nn

moments = dict(word.split("=") for word in sys.argv[2:])
blocks = [
    nn.Sequential(nn.Linear(1024, 1024), nn.LayerNorm(1024), nn.GELU(), nn.Dropout())
    for _ in range(4)
]
model = nn.Sequential(*blocks).cuda()
optimizer = torch.optim.Adam(model.parameters())
for step in range(int(sys.argv[1])):
    events = [event for event, when in moments.items() if when == str(step)]
    batch = 1 << 19 if "failure" in events else 8192 if "peak" in events else 2048
    loss = model(torch.randn(batch, 1024, device="cuda")).square().mean()
    if "kill" in events:
        os.kill(os.getpid(), signal.SIGKILL)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
time.sleep(0.1)
