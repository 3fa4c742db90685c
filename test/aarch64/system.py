"""An AArch64 system for the tests, under qemu-user.

    python test/aarch64/system.py               installs it in .deps/aarch64
    python test/aarch64/system.py COMMAND...    runs a command where AArch64 programs start

The command gets namespaces of its own, so the machine's mounts and its kernel's list of program
formats stay as they are.
"""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "package"))

import cache  # noqa: E402
import conda_forge  # noqa: E402
import cross  # noqa: E402
import debian  # noqa: E402

HOME = (ROOT / ".deps").resolve() / "aarch64"
SYSTEM = HOME / "root"
MREMAP = Path(__file__).with_name("mremap.c")
PACKAGES = ["bash", "catch2", "coreutils", "dash", "grep", "libstdc++6", "libunwind8"]
PACKAGES += ["python3", "sed", "util-linux"]
# Debian's is 3.11.
PYTHONS = ["3.9", "3.10", "3.12", "3.13", "3.14"]
RUNTIMES = [
    requirement
    for name in ("cuda12", "cuda13")
    for requirement in cache.read_list(ROOT / f"scripts/requirements/{name}.txt")
    if requirement.startswith("nvidia-cuda-runtime")
]
TOOLS = {
    **dict.fromkeys(["cc", "gcc"], "aarch64-linux-gnu-gcc -mbranch-protection=standard"),
    **dict.fromkeys(["c++", "g++"], "aarch64-linux-gnu-g++ -mbranch-protection=standard"),
    **{name: f"aarch64-linux-gnu-{name}" for name in ["addr2line", "nm", "objcopy", "strip"]},
    "clang++-19": "/usr/bin/clang++-19 --target=aarch64-linux-gnu -mbranch-protection=standard",
}

# The first can sign return addresses, and the second cannot. qemu's own way of signing is faster
# than the standard one, and so is a C library that uses no SVE.
LIKE_GRACE = {"QEMU_CPU": "max,pauth-impdef=on,sve=off", "QEMU_PAGESIZE": "65536"}
LIKE_JETSON = {"QEMU_CPU": "cortex-a76", "QEMU_PAGESIZE": "4096"}

# The start of a 64-bit ELF file, of either type that runs, for machine 0xb7.
MAGIC = b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x02\x00\xb7\x00"
MASK = b"\xff" * 7 + b"\x00" + b"\xff" * 8 + b"\xfe\xff\xff\xff"


def with_whole_pages(elf):
    """The loader uses the rest of its last page, and qemu would give it only 4 KiB of that."""
    elf = bytearray(elf)
    first, size, count = struct.unpack_from("<32xQ14xHH", elf)
    for header in range(first, first + size * count, size):
        kind, flags, address, length = struct.unpack_from("<II8xQ16xQ", elf, header)
        if (kind, flags) == (1, 6):  # PT_LOAD, to read and write
            struct.pack_into("<Q", elf, header + 40, length + -(address + length) % 65536)
    return elf


def install_loader():
    """It gives each program mremap.c, by a list that x86-64's loader does not read."""
    folder, loader = HOME / "libraries", "ld-linux-aarch64.so.1"
    code = with_whole_pages((folder / "aarch64-linux-gnu" / loader).read_bytes())
    (folder / loader).write_bytes(code.replace(b"/etc/ld.so.preload", b"/usr/lib/preloaded"))
    (folder / loader).chmod(0o755)
    (folder / "preloaded").write_text("/usr/lib/libmremap.so\n")
    compiler = ["aarch64-linux-gnu-gcc", "-shared", "-fPIC"]
    subprocess.run([*compiler, MREMAP, "-o", folder / "libmremap.so"], check=True)


def install_system():
    debian.unpack(SYSTEM, "arm64", "install", *PACKAGES)
    for name in ("bin", "lib"):
        subprocess.run(["cp", "-alf", SYSTEM / name, SYSTEM / "usr"], check=True)
    for name in ("libraries", "pkgconfig", "tools"):
        (HOME / name).mkdir()
    (HOME / "libraries/aarch64-linux-gnu").symlink_to(SYSTEM / "usr/lib/aarch64-linux-gnu")
    install_loader()
    (HOME / "pkgconfig/catch2.pc").write_text(
        f"Name: Catch2\nDescription: Catch2\nVersion: 2\nCflags: -I{SYSTEM}/usr/include\n"
    )
    for name, command in TOOLS.items():
        (HOME / "tools" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (HOME / "tools" / name).chmod(0o755)


def install_runtimes():
    pip = [sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    options = ["--no-deps", "--platform", "manylinux2014_aarch64", "--target", HOME / "runtimes"]
    subprocess.run([*pip, *options, *RUNTIMES], check=True)


def install():
    stamp, wanted = (
        HOME / "installed",
        repr([HOME, PACKAGES, PYTHONS, RUNTIMES, TOOLS, MREMAP.read_text()]),
    )
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"setup: installing an AArch64 system into {HOME}", file=sys.stderr)
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir()
    install_system()
    install_runtimes()
    for version in PYTHONS:
        conda_forge.install(HOME / f"python{version}", ["--aarch64", f"python={version}"])
    stamp.write_text(wanted)


def mount(*arguments):
    if subprocess.run(["mount", *arguments]).returncode != 0:
        sys.exit("the tests for AArch64 need Linux 6.7 or later, and the right to make namespaces")


def enter():
    # In a new user namespace this is a new list, which only the namespace's processes use.
    formats = Path("/proc/sys/fs/binfmt_misc")
    mount("-t", "binfmt_misc", "none", formats)
    magic, mask = ("".join(f"\\x{byte:02x}" for byte in part) for part in (MAGIC, MASK))
    (formats / "register").write_text(f":aarch64:M::{magic}:{mask}:{cross.fetch().emulator}:PF")
    mount("-t", "overlay", "-o", f"lowerdir={HOME / 'libraries'}:/usr/lib", "none", "/usr/lib")
    # These are started by their paths.
    for name in ("env", "sh", "bash"):
        mount("--bind", SYSTEM / "usr/bin" / name, f"/usr/bin/{name}")
    os.environ["PATH"] = f"{HOME / 'tools'}:{SYSTEM / 'usr/bin'}:{os.environ['PATH']}"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for name, value in LIKE_GRACE.items():
        os.environ.setdefault(name, value)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        install()
    elif sys.argv[1] != "--within":
        unshare = ["unshare", "--map-root-user", "--mount", sys.executable, __file__, "--within"]
        os.execvp("unshare", unshare + sys.argv[1:])
    else:
        program = shutil.which(sys.argv[2])  # the machine's own, before PATH changes
        enter()
        os.execv(program, [program, *sys.argv[3:]])
