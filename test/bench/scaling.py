"""How the time and memory of `gpumem report` grow with ten times one size of its input."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Callable

from measure import BUILD, DRIVER, GPUMEM, gpumem_cost, run, scratch
from ranks import multiply, record_four_ranks
from turns import TORCH_PYTHON

HERE = Path(__file__).parent
LOAD = BUILD / "test/programs/load"
FORMATS = ("text", "json", "html")


@dataclass
class Size:
    name: str
    smaller: int
    record: Callable[[int, Path], None]  # makes a capture of that size in that folder
    needs: list[Path] = field(default_factory=list)


def on_bare_driver(capture: Path, *command: object) -> None:
    start = [GPUMEM, "run", "-q", "--max-capture=2GiB", "-o", capture]
    run(*start, *command, LD_PRELOAD=DRIVER, PYTHONPATH=BUILD.parent / "python")


def events(count: int, capture: Path) -> None:
    """Each ten of the program's rounds are 22 events."""
    on_bare_driver(capture, LOAD, count * 10 // 22, 64, 64, "pool")


def live_blocks(count: int, capture: Path) -> None:
    on_bare_driver(capture, LOAD, 2 * count, 64, count, "pool")


def stacks(count: int, capture: Path) -> None:
    on_bare_driver(capture, LOAD, 2 * count, count, count)


def scopes(count: int, capture: Path) -> None:
    on_bare_driver(capture, sys.executable, HERE / "many_scopes.py", count)


def layers(count: int, capture: Path) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    job = [TORCH_PYTHON, HERE / "many_layers.py", count]
    run(GPUMEM, "run", "-q", "--simulate", "h100", "-o", capture, *job)


def ranks(count: int, capture: Path) -> None:
    four = capture.with_name("four")
    if not four.exists():
        record_four_ranks(four)
    multiply(four, capture, 4, range(count // 4))


SIZES = [
    Size("events", 2_200_000, events),
    Size("live blocks", 100_000, live_blocks),
    Size("stacks", 10_000, stacks),
    Size("scopes", 1_500, scopes),
    Size("layers", 500, layers, [TORCH_PYTHON]),
    Size("ranks", 32, ranks, [TORCH_PYTHON]),
]


def cost_of(capture: Path, format: str) -> tuple[float, float]:
    """Seconds of CPU time, and the peak resident size in MiB."""
    usage, memory = gpumem_cost("report", capture, "--format", format, "-o/dev/null")
    return usage.seconds, memory


def compare(size: Size, folder: Path) -> None:
    counts = (size.smaller, 10 * size.smaller)
    captures = [folder / f"{size.name}-{count}" for count in counts]
    for count, capture in zip(counts, captures):
        size.record(count, capture)
    print(f"{counts[0]:,} and {counts[1]:,} {size.name}")
    for format in FORMATS:
        rounds = [list(map(partial(cost_of, format=format), captures)) for _ in range(3)]
        parts = []
        for figure, (unit, digits) in enumerate([("s", 2), ("MiB", 0)]):
            less, more = (median(one[which][figure] for one in rounds) for which in (0, 1))
            parts.append(f"{less:8.{digits}f}{more:8.{digits}f} {unit:3} {more / less:5.1f} times")
        print(f"  report as {format:5}", *parts, flush=True)


def scaling() -> None:
    for size in SIZES:
        if missing := [path for path in size.needs if not path.exists()]:
            print(f"skipped: {size.name} need {missing[0]}")
            continue
        with scratch() as folder:
            compare(size, Path(folder))


if __name__ == "__main__":
    scaling()
