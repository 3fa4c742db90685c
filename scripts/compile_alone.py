"""Compiles each source file and header by itself, which the build does not do.

The build joins up to twenty files into one. There a file may lean on a neighbour's includes, and
break when the groups change. A header is checked by the source file that includes it first.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from include_order import PARTS
from tidy import command_of, sources_in

BUILD = Path("build").absolute()


def commands(wanted: list[Path]) -> dict[Path, str]:
    """The compiler and its flags for each file that the build never compiles by itself."""
    sources: dict[Path, str] = {}
    joined: dict[Path, str] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        command = command_of(entry).partition(" -MD ")[0].removeprefix("ccache ")
        group = sources_in(BUILD / entry["file"])
        sources |= dict.fromkeys(group, command)
        joined |= dict.fromkeys(group[1:], command)
    by_folder = {file.parent: flags for file, flags in sources.items() if file.suffix == ".cpp"}
    first_includes = {
        found[1]
        for file in sources
        if (found := re.search(r'#include ["<](.*)[">]', text_of(file)))
    }
    for header in (header for part in PARTS for header in Path(part).rglob("*.h")):
        if str(header) not in first_includes:
            flags = by_folder.get(header.resolve().parent, by_folder[Path("shim/hooks").resolve()])
            joined[header.resolve()] = flags
    return {file: flags for file, flags in joined.items() if not wanted or file in wanted}


def text_of(file: Path) -> str:
    return file.read_text() if file.exists() else ""


def compiles(job: tuple[Path, str]) -> bool:
    file, command = job
    language = "c" if file.suffix == ".c" else "c++"
    result = subprocess.run(
        f"{command} -w -fsyntax-only -x {language} -",
        input=f'#include "{file}"\n',
        shell=True,
        cwd=BUILD,
        text=True,
    )
    return result.returncode == 0


def main() -> int:
    jobs = commands([Path(name).resolve() for name in sys.argv[1:]])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(compiles, jobs.items()))
    print(f"{sum(results)} of {len(results)} files compile alone")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
