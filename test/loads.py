"""Long runs of load.cpp, over the driver that does no work."""

from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, SHIM, output_of

LOAD = PROGRAMS / "load"
LEAK = 12_345


@dataclass
class Load:
    """By the program's own books: the driver's level at each spike and at each failure."""

    capture: Path
    spikes: list
    failures: list


def load_variables(capture, **extra):
    preload = f"{SHIM}:{PROGRAMS / 'libbare_driver.so'}"
    return {"LD_PRELOAD": preload, "GPUMEM_OUTPUT": capture, "GPUMEM_LIMIT": "512GiB", **extra}


def load(capture, *arguments, **variables):
    lines = output_of(LOAD, *arguments, env=load_variables(capture, **variables)).splitlines()
    levels = [
        [int(line.split()[1]) for line in lines if line.startswith(kind)]
        for kind in ("spike", "failure")
    ]
    return Load(capture, *levels)
