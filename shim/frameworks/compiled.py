"""Tells the shim which module each allocation of Inductor's generated code is for.

A comment before each kernel names the nodes of Dynamo's graph that it was made from, and those
nodes know their modules.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from ctypes import PYFUNCTYPE, c_char_p, c_uint32
from typing import Any

helper: dict[str, Any] = globals()["HELPER"]
note_line = PYFUNCTYPE(None, c_char_p, c_uint32, c_char_p, c_char_p)(helper["addresses"][8])

# For each node's name, its module's path from the compiled function's argument, and its class.
Modules = dict[str, tuple[str, str]]
graphs: list[Modules] = []
files: set[str] = set()


def modules_of(graph: Any) -> Modules:
    modules = {}
    for node in graph.nodes:
        # Only Dynamo's own graph has examples.
        if "example_value" in node.meta and (calls := node.meta.get("nn_module_stack")):
            path, kind = list(calls.values())[-1]
            steps = re.findall(r"\w+", path.partition("]")[2])
            name = ".".join(step for step in steps if step not in ("_modules", "_orig_mod"))
            modules[node.name] = name, getattr(kind, "__name__", "")
    return modules


def kernels_of(lines: list[str]) -> Iterator[tuple[list[int], list[str]]]:
    """The lines that allocate for each kernel, and the names of its nodes."""
    waiting: list[int] = []
    for number, line in enumerate(lines, 1):
        if " = empty_strided_cuda(" in line:
            waiting.append(number)
        elif source := re.match(r"\s+#.*Source Nodes: \[(.*?)\]", line):
            yield waiting, source[1].split(", ")
            waiting = []
        elif " = extern_kernels." in line or " = torch.ops." in line:
            yield [number], []


def tell_of_file(path: str, new_graphs: list[Modules]) -> None:
    with open(path, encoding="utf-8") as file:
        kernels = list(kernels_of(file.read().splitlines()))
    names = {name for _, own in kernels for name in own}
    most = max((len(names & graph.keys()) for graph in graphs), default=0)
    # Other graphs may have the same names. Where they differ on one, it says nothing.
    likely = [graph for graph in graphs if len(names & graph.keys()) == most]
    likely = [graph for graph in likely if graph in new_graphs] or likely
    module = None
    for numbers, own in kernels:
        # A fused kernel's result is its last node's, and one with no known node goes on the last.
        for name in own:
            if (found := {graph.get(name) for graph in likely}) - {None}:
                module = found.pop() if len(found) == 1 else None
        if module is not None and module[0]:
            for number in numbers:
                note_line(os.fsencode(path), number, *map(os.fsencode, module))


def name_lines(*_: int) -> None:
    cache = sys.modules.get("torch._inductor.codecache")
    try:
        loaded = list(cache.PyCodeCache.modules) if cache is not None else []
        new_files = {one.__file__ for one in loaded if hasattr(one, "call")} - files
        if not new_files:
            return
        files.update(new_files)
        found = map(modules_of, helper["instances"](sys.modules["torch.fx"].Graph))
        new_graphs = [graph for graph in found if graph and graph not in graphs]
        graphs.extend(new_graphs)
        for path in sorted(new_files):
            tell_of_file(path, new_graphs)
    except Exception as error:
        helper["tell_of"](error, "the modules within its compiled code could not be found")
