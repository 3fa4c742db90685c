"""Finds the `gpumem` command."""

from __future__ import annotations

import shutil
from pathlib import Path


def command_path() -> Path:
    built = Path(__file__).resolve().parents[2] / "build/gpumem"
    found = built if built.is_file() else shutil.which("gpumem")
    if found is None:
        raise FileNotFoundError("the gpumem command is missing; install gpumem-profiler again")
    return Path(found)
