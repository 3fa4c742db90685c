"""NVIDIA's headers, from its packages on PyPI, which the build names as its requirements."""

from __future__ import annotations

import importlib.metadata
import shutil
import sys
from pathlib import Path

import cache

LISTS = Path(__file__).resolve().parents[1] / "scripts/requirements"
# They have no header that we use.
COMPILER = ("nvidia-cuda-nvcc==", "nvidia-nvvm==")
# Each is the name of a list and of a Meson option.
SETS = ["cuda12", "cuda13", "tools"]


def requirements_of(name: str) -> list[str]:
    listed = cache.read_list(LISTS / f"{name}.txt")
    return [line for line in listed if not line.startswith(COMPILER)]


def requirements() -> list[str]:
    return [requirement for name in SETS for requirement in requirements_of(name)]


def merge(folder: Path, packages: list[str]) -> None:
    """Gives the folder a toolkit's shape: one include/ for all the packages."""
    for package in packages:
        name, _, version = package.partition("==")
        installed = next(iter(importlib.metadata.distributions(name=name)), None)
        if installed is None or installed.version != version:
            sys.exit(
                f"gpumem: {package} is missing; build without --no-build-isolation, or first: "
                f"pip install {' '.join(requirements())}"
            )
        for file in installed.files or []:
            if "include" in file.parts:
                copy = folder.joinpath(*file.parts[file.parts.index("include") :])
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(str(file.locate()), copy)


def gather() -> list[str]:
    """Gives the Meson options."""
    return [f"-D{name}={cache.folder_with(name, requirements_of(name), merge)}" for name in SETS]
