"""A compiler and libraries for an old glibc, kept in the user's cache between builds."""

from __future__ import annotations

import os
import platform
from dataclasses import dataclass
from pathlib import Path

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

    def tool(self, name: str) -> str:
        return str(self.folder / f"bin/{platform.machine()}-conda-linux-gnu-{name}")

    def activate(self) -> list[str]:
        """Sets this process's environment, and gives the Meson options."""
        for name in FOREIGN_VARIABLES:
            os.environ.pop(name, None)
        os.environ["CCACHE_DIR"] = str(cache.root() / "objects")
        os.environ["CCACHE_MAXSIZE"] = "500M"
        # pip builds in a new folder each time, and Meson writes its path into the sources.
        os.environ["CCACHE_BASEDIR"] = os.getcwd()
        return [f"--native-file={self.folder / 'meson.ini'}"]

    def meson_file(self) -> str:
        ccache = str(self.folder / "bin/ccache")
        binaries = {
            "c": [ccache, self.tool("gcc")],
            "cpp": [ccache, self.tool("g++")],
            "ar": self.tool("gcc-ar"),
            "pkg-config": str(self.folder / "bin/pkg-config.bin"),
        }
        search = [str(self.folder / part / "pkgconfig") for part in ("lib", "share")]
        lines = ["[binaries]", *(f"{name} = {value!r}" for name, value in binaries.items())]
        lines += ["[properties]", f"pkg_config_libdir = {search!r}"]
        return "\n".join(lines) + "\n"


def install(folder: Path, packages: list[str]) -> None:
    print(f"gpumem: installing a compiler into {folder}", flush=True)
    conda_forge.install(folder, packages)
    (folder / "meson.ini").write_text(Toolchain(folder).meson_file())


def fetch() -> Toolchain:
    """Raises conda_forge.Unavailable."""
    if " " in str(cache.root()):
        raise conda_forge.Unavailable(
            f"conda-forge's compiler cannot work from {cache.root()}, for the space in that path; "
            "set XDG_CACHE_HOME to another folder"
        )
    architecture = "64" if platform.machine() == "x86_64" else platform.machine()
    listed = cache.read_list(Path(__file__).with_name("toolchain.txt"))
    packages = [package.replace("ARCH", architecture) for package in listed]
    return Toolchain(cache.folder_with("toolchain", packages, install))
