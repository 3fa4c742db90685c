"""Asks the command about a stretch of this kernel's life (analyzer/cell)."""

from __future__ import annotations

import json
import linecache
import os
import subprocess
import time
from typing import Any

from gpumem._command import command_path

# Far more than the 50 microseconds by which the shim's times may be off.
_MARGIN_SECONDS = 0.001


def mark() -> int:
    """A time that parts this thread's earlier CUDA calls from its later ones."""
    time.sleep(_MARGIN_SECONDS)
    now = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    time.sleep(_MARGIN_SECONDS)
    return now


def cells_of(shell: Any, inner: dict[str, str]) -> list[dict[str, Any]]:
    """`inner` names the files of cells that another cell ran, whose numbers mean nothing."""
    cells = []
    for file in list(linecache.cache):
        # A cell that is run again has the same file, and the newer number.
        if (label := shell.compile.format_code_name(file)) and label[1].startswith("In["):
            name = inner.get(file) or label[1].replace("In[", "In [")
            cells.append({"file": file, "name": name, "lines": linecache.getlines(file)})
    return cells


def _add_sources(figures: dict[str, Any], cells: list[dict[str, Any]]) -> None:
    files = {cell["name"]: cell["file"] for cell in cells}
    for level in figures["levels"]:
        sites = level.get("at_peak", []) + (level.get("left") or [])
        for frame in (frame for site in sites for frame in site["frames"]):
            file = files.get(frame["file"], frame["file"])
            source = linecache.getline(file, frame["line"]) if file and frame["line"] else ""
            frame["source"] = source.strip() or None


def ask(
    cells: list[dict[str, Any]], name: str, start: int, end: int, wants_page: bool
) -> dict[str, Any]:
    """Raises OSError or RuntimeError."""
    if not (capture := os.environ.get("GPUMEM_OUTPUT")):
        raise RuntimeError("GPUMEM_OUTPUT is not set, so the capture cannot be found")
    request = {
        "schema": "gpumem.cell/1",
        "capture": capture,
        "name": name,
        "from": start,
        "to": end,
        "cells": cells,
        "wants_page": wants_page,
    }
    text = json.dumps(request, ensure_ascii=False).encode(errors="replace")
    result = subprocess.run([command_path(), "--cell"], input=text, capture_output=True)
    if result.returncode != 0:
        message = result.stderr.decode(errors="replace").strip().removeprefix("gpumem: ")
        raise RuntimeError(message or f"the command ended with status {result.returncode}")
    figures: dict[str, Any] = {"cell": name, **json.loads(result.stdout)}
    _add_sources(figures, cells)
    return figures
