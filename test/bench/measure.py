"""CPU times of commands, with every process that they start, in interleaved rounds."""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
GPUMEM = BUILD / "gpumem"
DRIVER = BUILD / "test/programs/libbare_driver.so"
SHIM = BUILD / "shim/libgpumem.so"


@dataclass
class Usage:
    seconds: float
    output: str


def scratch():
    """On the disk that the build is on; /tmp may be memory."""
    return tempfile.TemporaryDirectory(dir=BUILD)


def run(*command, folder=None, **variables):
    if folder is None:
        with scratch() as folder:
            return run(*command, folder=folder, **variables)
    env = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        words = [str(word) for word in command]
        process = subprocess.Popen(words, env=env, cwd=folder, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        output.seek(0), errors.seek(0)
        assert status == 0, errors.read()
        return Usage(usage.ru_utime + usage.ru_stime, output.read())


def gpumem_cost(*arguments, folder=None, **variables):
    """The command's usage, and its peak resident size in MiB."""
    with tempfile.NamedTemporaryFile("r") as memory:
        timed = ["/usr/bin/time", f"-o{memory.name}", "-f%M", GPUMEM, *arguments]
        return run(*timed, folder=folder, **variables), int(memory.read()) / 1024


def medians(cases, repeats):
    """`cases` has a function for each name. Each round runs them all."""
    rounds = [{name: case() for name, case in cases.items()} for _ in range(repeats)]
    return {name: statistics.median(figures[name] for figures in rounds) for name in cases}


def row(case, ours, peer="", theirs=None, unit="ns", digits=1):
    beside = f"  {peer:38}{theirs:9.{digits}f} {unit:4}{ours / theirs:6.2f}" if peer else ""
    print(f"{case:46}{ours:9.{digits}f} {unit:4}{beside}", flush=True)
