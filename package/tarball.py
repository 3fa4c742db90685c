"""Makes the tarball from the wheel: the same files, laid out as `meson install` has them.

python package/tarball.py WHEEL
"""

from __future__ import annotations

import sys
import tarfile
import time
import zipfile
from pathlib import Path, PurePosixPath

PYTHON = "share/gpumem/python"


def place_of(member: str) -> str | None:
    top, *rest = PurePosixPath(member).parts
    if top.endswith(".data"):
        folder = {"data": [], "scripts": ["bin"], "purelib": [PYTHON]}[rest[0]]
        return "/".join(folder + rest[1:])
    if rest[0] == "licenses":
        return "/".join(rest[1:])
    # With these, pytest finds the plugin through PYTHONPATH alone.
    return f"{PYTHON}/{member}" if rest[0] in ("METADATA", "entry_points.txt") else None


def make_tarball(wheel: Path) -> Path:
    _, version, _, _, platform = wheel.stem.split("-")
    name = f"gpumem-{version}-linux-{platform.split('_', 3)[3]}"
    tarball = wheel.with_name(f"{name}.tar.gz")
    with zipfile.ZipFile(wheel) as source, tarfile.open(tarball, "w:gz") as archive:
        for member in source.infolist():
            if not member.is_dir() and (place := place_of(member.filename)):
                entry = tarfile.TarInfo(f"{name}/{place}")
                entry.size = member.file_size
                entry.mtime = int(time.time())
                entry.mode = 0o755 if member.external_attr >> 16 & 0o100 else 0o644
                archive.addfile(entry, source.open(member))
    return tarball


if __name__ == "__main__":
    make_tarball(Path(sys.argv[1]))
