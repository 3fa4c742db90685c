"""Installs packages from conda-forge into a folder, with no conda tool.

python package/conda_forge.py FOLDER PACKAGE=VERSION...
"""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path

import rattler

import cache

# What is installed has to run on this, whatever the machine has.
GLIBC = "2.28"


class Unavailable(Exception):
    """The channel cannot be reached, or lacks a package."""


def install(folder: Path, packages: list[str]) -> None:
    channel = os.environ.get("GPUMEM_CONDA_FORGE") or "conda-forge"
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), "0")
        for name, version in {"__glibc": GLIBC, "__linux": "4.18", "__unix": "0"}.items()
    ]

    async def solve_and_install() -> None:
        gateway = rattler.Gateway(cache_dir=cache.root() / "index")
        records = await rattler.solve([channel], packages, gateway, virtual_packages=system)
        await rattler.install(records, folder, cache.root() / "packages", show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's own have no common base
        raise Unavailable(
            f"cannot install from {channel}: {str(error).strip()}; "
            "GPUMEM_CONDA_FORGE can name a mirror"
        ) from error


if __name__ == "__main__":
    try:
        install(Path(sys.argv[1]).absolute(), sys.argv[2:])
    except Unavailable as error:
        sys.exit(str(error))
