"""Prints what torch.compile and torch.profiler make of a model with one graph break."""

import json

import torch
from torch._dynamo.utils import counters


class Model(torch.nn.Linear):
    def forward(self, x):
        x = super().forward(x).sin()
        torch._dynamo.graph_break()
        return x.cos().sum()


def backend(graph, inputs):
    graphs.append(graph.code)
    return graph


graphs = []
model = torch.compile(Model(16, 32).cuda(), backend=backend)
batch = torch.randn(8, 16, device="cuda")
model(batch).backward()
with torch.profiler.profile(profile_memory=True) as profiler:
    model(batch).backward()
operators = [[event.name, event.device_memory_usage] for event in profiler.events()]
breaks = sum(counters["graph_break"].values())
print(json.dumps({"graphs": graphs, "breaks": breaks, "operators": sorted(operators)}))
