"""Finds the `gpumem` command."""

from __future__ import annotations

import shutil
from pathlib import Path


def _candidates(package: Path) -> list[Path]:
    if (package.parent / "meson.build").exists():  # a checkout
        return [package.parents[1] / "build/gpumem"]
    # After `pip install --target`; or PREFIX/lib/pythonX.Y/site-packages/gpumem, and likewise
    # PREFIX/share/gpumem/python/gpumem.
    prefixes = [package.parent, *list(package.parents)[3:4]]
    return [prefix / "bin/gpumem" for prefix in prefixes if (prefix / "libexec/gpumem").is_dir()]


def command_path() -> Path:
    """The one that was installed or built with this package, or else the one in PATH."""
    for candidate in _candidates(Path(__file__).resolve().parent):
        if candidate.is_file():
            return candidate
    if found := shutil.which("gpumem"):
        return Path(found)
    raise FileNotFoundError(
        "the gpumem command is neither with this package nor in PATH; install gpumem-profiler "
        "again, or in a checkout run scripts/setup"
    )
