"""The toolchain that builds for AArch64 on x86-64, with the emulator that runs what it builds."""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cache
import conda_forge
import debian
from toolchain import Toolchain, check_cache_path

CARRIED = "linux-aarch64::"
# In the order in which they need each other. The rest of elfutils is programs.
ELFUTILS_PARTS = {
    "lib": "libeu.a",
    "libelf": "libelf.so",
    "libcpu": "libcpu_pic.a",
    "backends": "libebl_backends_pic.a",
    "libebl": "libebl_pic.a",
    "libdwelf": "libdwelf_pic.a",
    "libdwfl": "libdwfl_pic.a",
    "libdw": "libdw.so",
}


class CrossToolchain(Toolchain):
    machine = "aarch64"
    meson_option = "--cross-file"

    @property
    def libraries(self) -> Path:
        return self.folder / self.machine

    @property
    def emulator(self) -> Path:
        return self.folder / "bin/qemu-aarch64-static"

    @property
    def sysroot(self) -> Path:
        return self.folder / f"{self.machine}-conda-linux-gnu/sysroot"

    def meson_sections(self) -> dict[str, dict[str, object]]:
        sections = super().meson_sections()
        sections["binaries"]["exe_wrapper"] = [str(self.emulator), "-L", str(self.sysroot)]
        # So that what is built runs where it lies. The packages get paths of their own.
        link = [f"-Wl,-{option},{self.libraries}/lib" for option in ("rpath", "rpath-link")]
        link += ["-Wl,--enable-new-dtags", "-Wl,--build-id"]
        sections["built-in options"] = {
            "c_link_args": link,
            "cpp_link_args": link,
            # As distributions build: return addresses are signed, on a processor that can.
            "c_args": ["-mbranch-protection=standard"],
            "cpp_args": ["-mbranch-protection=standard"],
        }
        sections["host_machine"] = {
            "system": "linux",
            "cpu_family": self.machine,
            "cpu": self.machine,
            "endian": "little",
        }
        return sections


def build_elfutils(tools: CrossToolchain) -> None:
    """From Debian's copy of the source: Debian's build of it needs a newer glibc."""
    with debian.downloaded("arm64", "source", "elfutils") as files:
        [archive] = files.glob("elfutils_*.orig.tar.bz2")
        shutil.unpack_archive(archive, files)
        [source] = files.glob("elfutils-*/")
        prefix = tools.libraries
        configure = [
            "./configure",
            f"--host={tools.machine}-conda-linux-gnu",
            f"--prefix={prefix}",
            *(f"--disable-{name}" for name in ("debuginfod", "libdebuginfod", "nls")),
            *(f"--with-{name}" for name in ("bzlib", "lzma", "zstd")),
            "CFLAGS=-O2 -Wno-error",
            f"CPPFLAGS=-I{prefix}/include",
            f"LDFLAGS=-L{prefix}/lib -Wl,-rpath,{prefix}/lib",
        ]
        make = ["make", "-s", f"-j{os.cpu_count()}", "-C"]
        steps = [configure, *([*make, part, target] for part, target in ELFUTILS_PARTS.items())]
        steps += [
            [*make, part, "install-pkgincludeHEADERS"] for part in ("libelf", "libdw", "libdwelf")
        ]
        steps += [[*make, part, "install-includeHEADERS"] for part in ("libelf", "libdw")]
        steps += [[*make, "libdwfl", "install-pkgincludeHEADERS"], [*make, "config", "install"]]
        env = {"PATH": f"{tools.folder / 'bin'}:{os.environ['PATH']}"}
        for step in steps:
            result = subprocess.run(step, cwd=source, env=env, capture_output=True, text=True)
            if result.returncode != 0:
                sys.exit(f"{result.stderr}gpumem: in elfutils, {' '.join(step)} failed")
        for name in ("libelf", "libdw"):
            for copy in (f"{name}.so", f"{name}.so.1"):
                shutil.copy(source / name / f"{name}.so", prefix / "lib" / copy)
        record_elfutils(prefix, source)


def record_elfutils(prefix: Path, source: Path) -> None:
    """As conda records a package, which is where the packages' licences are taken from."""
    version = source.name.partition("-")[2]
    info = prefix / "share/elfutils/info"
    (info / "licenses").mkdir(parents=True, exist_ok=True)
    shutil.copy(source / "COPYING-LGPLV3", info / "licenses")
    home = f"https://sourceware.org/elfutils/ftp/{version}/{source.name}.tar.bz2"
    (info / "about.json").write_text(json.dumps({"home": home}))
    record = {
        "name": "elfutils",
        "version": version,
        "build": "from the unchanged source, with gpumem",
        "license": "LGPL-3.0-or-later",
        "files": ["lib/libdw.so.1", "lib/libelf.so.1"],
        "extracted_package_dir": str(info.parent),
    }
    (prefix / f"conda-meta/elfutils-{version}-0.json").write_text(json.dumps(record))


def install(folder: Path, packages: list[str]) -> None:
    print(f"gpumem: installing a compiler for AArch64 into {folder}", flush=True)
    tools = CrossToolchain(folder)
    conda_forge.install(folder, [name for name in packages if not name.startswith(CARRIED)])
    carried = [name.removeprefix(CARRIED) for name in packages if name.startswith(CARRIED)]
    conda_forge.install(tools.libraries, ["--aarch64", *carried])
    build_elfutils(tools)
    # Not installed: Debian would register it with the kernel, for the whole machine.
    with tempfile.TemporaryDirectory() as temp:
        debian.unpack(Path(temp), "amd64", "download", "qemu-user-static")
        shutil.copy(Path(temp, "usr/bin", tools.emulator.name), tools.emulator)
    tools.write_meson_file()


def fetch() -> CrossToolchain:
    """Raises conda_forge.Unavailable."""
    if platform.machine() != "x86_64":
        sys.exit("gpumem: toolchain=aarch64 is for a build on x86-64; on AArch64, leave it out")
    check_cache_path()
    packages = cache.read_list(Path(__file__).with_name("cross.txt"))
    return CrossToolchain(cache.folder_with("cross", packages, install))
