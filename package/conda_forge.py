"""Installs packages from conda-forge into a folder, with no conda tool.

python package/conda_forge.py FOLDER [--no-deps] [--aarch64] PACKAGE=VERSION...
"""

from __future__ import annotations

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import rattler

import cache

# What is installed has to run on this, whatever the machine has.
GLIBC = "2.28"


class Unavailable(Exception):
    """The channel cannot be reached, or lacks a package."""


def install(folder: Path, packages: list[str]) -> None:
    command = [sys.executable, __file__, str(folder), *packages]
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    if result.returncode != 0:
        raise Unavailable(result.stderr.strip() or f"py-rattler ended with {result.returncode}")


def main(folder: Path, arguments: list[str]) -> int:
    packages = [word for word in arguments if word not in ("--no-deps", "--aarch64")]
    platform = rattler.Platform.current()
    if "--aarch64" in arguments:
        platform = rattler.Platform("linux-aarch64")
    channel = os.environ.get("GPUMEM_CONDA_FORGE") or "conda-forge"
    machine = {"__glibc": GLIBC, "__linux": "4.18", "__unix": "0"}
    # As for conda itself, this stands for a driver, without which no CUDA build is chosen.
    if cuda := os.environ.get("CONDA_OVERRIDE_CUDA"):
        machine["__cuda"] = cuda
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), "0")
        for name, version in machine.items()
    ]

    async def solve_and_install() -> None:
        gateway = rattler.Gateway(cache_dir=cache.root() / "index")
        records = await rattler.solve(
            [channel], packages, gateway, [platform, "noarch"], virtual_packages=system
        )
        if "--no-deps" in arguments:
            names = {package.partition("=")[0] for package in packages}
            records = [record for record in records if record.name.normalized in names]
        unpacked = cache.root() / "packages"
        await rattler.install(records, folder, unpacked, platform=platform, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's own have no common base
        remedy = "GPUMEM_CONDA_FORGE can name a mirror"
        print(f"cannot install from {channel}: {str(error).strip()}; {remedy}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    # rattler's threads can crash an interpreter that is shutting down, so it gets a process of its
    # own, which skips that.
    os._exit(main(Path(sys.argv[1]).absolute(), sys.argv[2:]))
