"""A compiler and libraries for an old glibc, kept in the user's cache between builds."""

from __future__ import annotations

import json
import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import cache
import conda_forge

# These would bring the machine's own headers, libraries or instruction set into the build.
FOREIGN_VARIABLES = [
    "CFLAGS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "CPPFLAGS",
    "CXXFLAGS",
    "C_INCLUDE_PATH",
    "LDFLAGS",
    "LIBRARY_PATH",
    "PKG_CONFIG_PATH",
]


@dataclass
class Toolchain:
    folder: Path

    machine: ClassVar[str] = platform.machine()  # that it builds for
    meson_option: ClassVar[str] = "--native-file"

    @property
    def libraries(self) -> Path:
        """The prefix of those for that machine."""
        return self.folder

    def tool(self, name: str) -> str:
        return str(self.folder / f"bin/{self.machine}-conda-linux-gnu-{name}")

    def packages(self) -> dict[str, dict[str, Any]]:
        """conda's record of each. Of two with one name, that of the one in `libraries`."""
        files = [*self.folder.glob("conda-meta/*.json"), *self.libraries.glob("conda-meta/*.json")]
        records = (json.loads(file.read_text()) for file in files)
        return {record["name"]: record for record in records}

    def activate(self) -> list[str]:
        """Sets this process's environment, and gives the Meson options."""
        for name in FOREIGN_VARIABLES:
            os.environ.pop(name, None)
        os.environ["CCACHE_DIR"] = str(cache.root() / "objects")
        os.environ["CCACHE_MAXSIZE"] = "500M"
        # pip builds in a new folder each time, and Meson writes its path into the sources.
        os.environ["CCACHE_BASEDIR"] = os.getcwd()
        return [f"{self.meson_option}={self.folder / 'meson.ini'}"]

    def meson_sections(self) -> dict[str, dict[str, object]]:
        ccache = str(self.folder / "bin/ccache")
        binaries: dict[str, object] = {
            "c": [ccache, self.tool("gcc")],
            "cpp": [ccache, self.tool("g++")],
            "ar": self.tool("gcc-ar"),
            "pkg-config": str(self.folder / "bin/pkg-config.bin"),
        }
        prefixes = dict.fromkeys([self.libraries, self.folder])
        search = [f"{prefix}/{part}/pkgconfig" for prefix in prefixes for part in ("lib", "share")]
        return {"binaries": binaries, "properties": {"pkg_config_libdir": search}}

    def write_meson_file(self) -> None:
        lines = []
        for section, entries in self.meson_sections().items():
            lines += [f"[{section}]", *(f"{name} = {value!r}" for name, value in entries.items())]
        (self.folder / "meson.ini").write_text("\n".join(lines) + "\n")


def install(folder: Path, packages: list[str]) -> None:
    print(f"gpumem: installing a compiler into {folder}", flush=True)
    conda_forge.install(folder, packages)
    Toolchain(folder).write_meson_file()


def check_cache_path() -> None:
    if " " in str(cache.root()):
        raise conda_forge.Unavailable(
            f"conda-forge's compiler cannot work from {cache.root()}, for the space in that path; "
            "set XDG_CACHE_HOME to another folder"
        )


def fetch() -> Toolchain:
    """Raises conda_forge.Unavailable."""
    check_cache_path()
    architecture = "64" if platform.machine() == "x86_64" else platform.machine()
    listed = cache.read_list(Path(__file__).with_name("toolchain.txt"))
    packages = [package.replace("ARCH", architecture) for package in listed]
    return Toolchain(cache.folder_with("toolchain", packages, install))
