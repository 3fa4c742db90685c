"""Makes a wheel self-contained: adds the libraries that its programs need, and their licences."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from conda_forge import GLIBC
from toolchain import Toolchain

# glibc, and the driver, which one of the probes links.
FROM_THE_SYSTEM = re.compile(r"(lib(c|cuda|dl|m|pthread|rt)|ld-linux-[\w-]+)\.so\.\d")
# As in include/gpumem/base/libunwind.h.
CARRIED_UNWINDER = "libunwind-gpumem.so"
HEADER_ONLY = ["cli11", "nlohmann_json", "rapidjson"]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"\x7fELF")


def needs(binary: Path) -> list[str]:
    names = run("patchelf", "--print-needed", binary).split()
    return [name for name in names if not FROM_THE_SYSTEM.fullmatch(name)]


def copy_library(toolchain: Toolchain, name: str, copy: Path) -> None:
    original = toolchain.libraries / "lib" / name
    run(toolchain.tool("strip"), "--strip-unneeded", "-o", copy, original)


def search_only(binary: Path, folder: Path) -> None:
    # RPATH, not RUNPATH: a cluster's LD_LIBRARY_PATH often has an older libstdc++.
    path = f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"
    run("patchelf", "--force-rpath", "--set-rpath", path, binary)


def carry_libraries(toolchain: Toolchain, prefix: Path) -> list[str]:
    """Gives their names in the toolchain."""
    private = prefix / "libexec/gpumem"
    # Not beside the shim, whose folder may go on the profiled program's LD_LIBRARY_PATH.
    carried = private / "carried"
    ours = [path for path in sorted(prefix.rglob("*")) if is_elf(path)]
    for binary in ours:
        run(toolchain.tool("strip"), "--strip-debug", binary)
        run("patchelf", "--remove-rpath", binary)

    guests = [binary for binary in ours if ".so" in binary.suffixes]
    unwinders = ["libunwind.so.8"] if toolchain.machine == "x86_64" else []
    for name in unwinders:
        # Under a name of its own, so that a program that asks for libunwind.so.8 never gets it.
        unwinder = private / CARRIED_UNWINDER
        copy_library(toolchain, name, unwinder)
        run("patchelf", "--remove-rpath", unwinder)
        run("patchelf", "--set-soname", unwinder.name, unwinder)
        guests.append(unwinder)

    for guest in guests:
        if needs(guest):
            sys.exit(f"gpumem: {guest.name} would load {needs(guest)} into the profiled program")

    carried.mkdir()
    waiting = list(ours)
    while waiting:
        binary = waiting.pop()
        if names := needs(binary):
            search_only(binary, carried)
        for name in names:
            if not (carried / name).exists():
                copy_library(toolchain, name, carried / name)
                waiting.append(carried / name)
    return [*unwinders, *(library.name for library in carried.iterdir())]


def source_of(unpacked: Path) -> str:
    """The address of the source archive, from the recipe that the package was built by."""
    for name in ("rendered_recipe.yaml", "meta.yaml"):
        recipe = unpacked / "info/recipe" / name
        if recipe.exists() and (found := re.search(r"url:[\s-]*(http\S+)", recipe.read_text())):
            return found[1]
    return str(json.loads((unpacked / "info/about.json").read_text())["home"])


def carry_licences(toolchain: Toolchain, libraries: list[str], folder: Path) -> None:
    notice = ["gpumem carries this software, mostly from conda-forge. Each folder has its licence."]
    folder.mkdir()
    for _, package in sorted(toolchain.packages().items()):
        unpacked = Path(package["extracted_package_dir"])
        if package["name"] == "ccache":
            # For its copy of the GPL, which the LGPL and GCC's exception are additions to.
            shutil.copy(unpacked / "info/licenses/GPL-3.0.txt", folder)
        files = sorted(name for name in libraries if f"lib/{name}" in package["files"])
        if not files and package["name"] not in HEADER_ONLY:
            continue
        texts = [*unpacked.glob("info/licenses/**/*"), *unpacked.glob("share/licenses/**/*")]
        if not texts:
            sys.exit(f"gpumem: {unpacked} has no licence; remove {toolchain.folder} and try again")
        (folder / package["name"]).mkdir()
        for text in filter(Path.is_file, texts):
            shutil.copyfile(text, folder / package["name"] / text.name)
        notice += [
            "",
            f"{package['name']} {package['version']} (build {package['build']})",
            f"  licence: {package['license']}",
            f"  source:  {source_of(unpacked)}",
            f"  files:   {', '.join(files) or 'compiled into the command'}",
        ]
    (folder / "NOTICE").write_text("\n".join(notice) + "\n")


def make_portable(toolchain: Toolchain, wheel: Path, destination: Path) -> str:
    """Gives the new wheel's name."""
    with tempfile.TemporaryDirectory() as temp:
        run(sys.executable, "-m", "wheel", "unpack", "-d", temp, wheel)
        [root] = Path(temp).iterdir()
        [data], [metadata] = root.glob("*.data"), root.glob("*.dist-info")
        # Installed, the scripts are the bin folder of the data.
        (data / "scripts").rename(data / "data/bin")
        libraries = carry_libraries(toolchain, data / "data")
        (data / "data/bin").rename(data / "scripts")
        carry_licences(toolchain, libraries, metadata / "licenses/third-party")

        tag = f"py3-none-manylinux_{GLIBC.replace('.', '_')}_{toolchain.machine}"
        description = metadata / "WHEEL"
        description.write_text(re.sub("(?m)^Tag: .*", f"Tag: {tag}", description.read_text()))
        run(sys.executable, "-m", "wheel", "pack", "-d", destination, root)
        return f"{root.name}-{tag}.whl"
