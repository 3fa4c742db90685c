"""Compiles a function that has one graph break, and says what was built and where."""

import json
import os
from pathlib import Path

import sitecustomize
import torch
from torch._dynamo.utils import counters


@torch.compile
def function(x):
    y = x.sin() + 1
    torch._dynamo.graph_break()
    return y.cos() * 2


function(torch.randn(1 << 20, device="cuda"))
cubins = list(Path(os.environ["TRITON_CACHE_DIR"]).rglob("*.cubin"))
graphs = counters["stats"]["unique_graphs"]
print(json.dumps({"graphs": graphs, "cubins": len(cubins), "site": sitecustomize.__file__}))
