"""Folders in the user's cache. Their paths never change, so compiled objects can be reused."""

from __future__ import annotations

import fcntl
import hashlib
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path


def root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "gpumem"


def read_list(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line and not line.startswith("#")]


def folder_with(name: str, packages: list[str], fill: Callable[[Path, list[str]], None]) -> Path:
    """The folder for that very list. `fill` runs unless it has once run to its end."""
    digest = hashlib.sha256(" ".join([platform.machine(), *packages]).encode()).hexdigest()
    folder = root() / f"{name}-{digest[:12]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"gpumem: cannot make {folder}: {error.strerror}; set XDG_CACHE_HOME")
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            fill(folder, packages)
            (folder / "complete").touch()
    return folder
