"""Runs clang-tidy on the C and C++ files that are named, in the groups that the build has.

A group's headers are then read once. The static analyzer looks into included sources only under a
main file that is named UnifiedSource, so each of the build's groups is written again as one.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path("build").absolute()
FOLDER = BUILD / "tidy"
# For programs that tests build.
HEADERS = [Path(".deps", name, "include").absolute() for name in ("ucx", "ggml")]


def sources_in(file: Path) -> list[Path]:
    if not re.search(r"-unity\d+\.", file.name):
        return [file.resolve()]
    return [Path(name).resolve() for name in re.findall(r"#include<(.*)>", file.read_text())]


def command_of(entry: dict[str, str]) -> str:
    """Without the shim's precompiled header, which would hide an include that a file lacks."""
    return entry["command"].replace(" -fpch-preprocess -include common.h", "")


def plan(files: set[Path]) -> list[tuple[Path, Path]]:
    """Each file to check, the larger groups first, and the folder that has its command."""
    commands = []
    groups: list[tuple[int, Path]] = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        sources = [file for file in sources_in(BUILD / entry["file"]) if file in files]
        if not sources:
            continue
        files -= set(sources)
        main = sources[0]
        if len(sources) > 1:
            main = FOLDER / f"UnifiedSource-{len(groups)}{main.suffix}"
            line = '#include "{}"  // NOLINT(bugprone-suspicious-include)\n'
            main.write_text("".join(map(line.format, sources)))
        command = command_of(entry).rpartition(" -c ")[0] + " -c " + json.dumps(str(main))
        commands.append({"directory": entry["directory"], "command": command, "file": str(main)})
        groups.append((len(sources), main))
    (FOLDER / "compile_commands.json").write_text(json.dumps(commands))
    # What the tests compile themselves gets the flags of a file nearby.
    return [(main, FOLDER) for _, main in sorted(groups, reverse=True)] + [
        (file, BUILD) for file in sorted(files)
    ]


def is_clean(job: tuple[Path, Path]) -> bool:
    command = ["clang-tidy", "--quiet", str(job[0]), "-p", str(job[1])]
    command += [f"--extra-arg=-isystem{folder}" for folder in HEADERS]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(re.sub(r"\d+ warnings? generated\.\n", "", result.stdout), end="", flush=True)
    return result.returncode == 0


def main() -> int:
    FOLDER.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(is_clean, plan({Path(name).resolve() for name in sys.argv[1:]})))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
