"""The build backend: meson-python, given NVIDIA's headers and a toolchain for an old glibc.

The setting `toolchain` is `portable` (from conda-forge) or `system` (this machine's compiler and
libraries). Without it, the first is tried and then the second. With `aarch64`, x86-64 builds a
portable wheel for AArch64.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

import mesonpy

import carry
import conda_forge
import cross
import nvidia_headers
import toolchain

Settings = dict[str, Any]


def choose_toolchain(settings: Settings) -> toolchain.Toolchain | None:
    choice = settings.pop("toolchain", None)
    if choice not in (None, "portable", "system", "aarch64"):
        sys.exit(f"gpumem: toolchain={choice} is not portable, system or aarch64")
    if choice != "system":
        try:
            return cross.fetch() if choice == "aarch64" else toolchain.fetch()
        except conda_forge.Unavailable as error:
            if choice is not None:
                sys.exit(f"gpumem: {error}")
            print(f"gpumem: {error}", flush=True)
    print("gpumem: building with this machine's C++20 compiler and pkg-config", flush=True)
    return None


def prepare(given: Settings | None) -> tuple[Settings, toolchain.Toolchain | None]:
    """The settings for meson-python, and the toolchain unless it is the machine's own."""
    settings = dict(given or {})
    tools = choose_toolchain(settings)
    arguments = nvidia_headers.gather() + (tools.activate() if tools else [])
    users = settings.get("setup-args", [])
    settings["setup-args"] = arguments + ([users] if isinstance(users, str) else users)
    return settings, tools


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    return nvidia_headers.requirements()


get_requires_for_build_sdist = get_requires_for_build_wheel


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    settings, tools = prepare(config_settings)
    if not tools:
        return mesonpy.build_wheel(wheel_directory, settings)
    with tempfile.TemporaryDirectory() as temp:
        wheel = Path(temp, mesonpy.build_wheel(temp, settings))
        return carry.make_portable(tools, wheel, Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    return mesonpy.build_sdist(sdist_directory, prepare(config_settings)[0])
