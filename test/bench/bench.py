"""The time that the shim adds to a call, beside a peer: medians of interleaved runs."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
DRIVER = BUILD / "test/programs/libbare_driver.so"
SHIM = BUILD / "shim/libgpumem.so"
TORCH_PYTHON = BUILD.parent / ".deps/frameworks/cu13/bin/python"
REPEATS = 9
CASES = [("launch", 1, "all"), ("launch", 2, "all"), ("pair", 1, "none"), ("pair", 1, "all")]

MALLOC_PAIRS = """
import contextlib, ctypes, sys, memray
pairs = ctypes.CDLL(sys.argv[1]).malloc_pairs
pairs.restype = ctypes.c_double
tracker = memray.Tracker("memray.bin", native_traces=sys.argv[2] == "native")
with tracker if sys.argv[2] != "off" else contextlib.nullcontext():
    print(pairs())
"""


def measure(command: list[str | Path], preload: list[Path], stacks: str = "all") -> float:
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        environment = {**os.environ, "LD_PRELOAD": ":".join(map(str, preload))}
        environment["GPUMEM_STACKS"] = stacks
        return float(subprocess.check_output(command, env=environment, cwd=folder))


def calls(case: str, threads: int, stacks: str | None) -> float:
    """Without the shim if `stacks` is None."""
    command: list[str | Path] = [BUILD / "test/bench/calls", case, str(threads)]
    return measure(command, [SHIM, DRIVER], stacks) if stacks else measure(command, [DRIVER])


def malloc_pairs(tracking: str) -> float:
    library = BUILD / "test/bench/libcalls.so"
    return measure([sys.executable, "-c", MALLOC_PAIRS, library, tracking], [DRIVER])


def pytorch_step(case: str) -> float:
    """On the simulator: alone, with PyTorch's own history, or with the shim and `--layers CASE`."""
    has_shim = case in ("on", "off")
    without_shim = ["sh", "-c", 'LD_PRELOAD=${LD_PRELOAD#*libgpumem.so:} exec "$@"', "sh"]
    run = [BUILD / "gpumem", "run", "-q", "--simulate", "h100"]
    run += ["--layers", case, "--"] if has_shim else ["--", *without_shim]
    return measure([*run, TORCH_PYTHON, Path(__file__).with_name("pytorch_step.py"), case], [])


def pytorch() -> None:
    cases = {"alone": "", "history": "PyTorch's history", "off": "--layers off", "on": "gpumem"}
    rounds = [{case: pytorch_step(case) for case in cases} for _ in range(5)]
    alone = statistics.median(times["alone"] for times in rounds)
    print(f"\nA simulated PyTorch step takes {alone:.1f} ms, and these add")
    for case, label in list(cases.items())[1:]:
        added = statistics.median(times[case] - times["alone"] for times in rounds)
        print(f"{label:30}{added:9.1f} ms")


def main() -> None:
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(REPEATS):
        for case, threads, stacks in CASES:
            added = calls(case, threads, stacks) - calls(case, threads, None)
            times[f"{case} {threads} {stacks}"].append(added)
        times["clock"].append(calls("clock", 1, None))
        for tracking in ("plain", "native"):
            times[f"memray {tracking}"].append(malloc_pairs(tracking) - malloc_pairs("off"))

    print(f"{'case':30}{'gpumem adds':>12}  {'peer':36}{'':>9}{'ratio':>7}")
    for label, case, peer_label, peer in [
        ("launch", "launch 1 all", "one clock_gettime", "clock"),
        ("launch, from two threads", "launch 2 all", "one clock_gettime", "clock"),
        ("allocate/free pair, no stacks", "pair 1 none", "Memray on malloc/free", "memray plain"),
        ("allocate/free pair", "pair 1 all", "the same, with native stacks", "memray native"),
    ]:
        ours, theirs = statistics.median(times[case]), statistics.median(times[peer])
        print(f"{label:30}{ours:9.1f} ns  {peer_label:36}{theirs:6.1f} ns{ours / theirs:7.2f}")


if __name__ == "__main__":
    main()
    if TORCH_PYTHON.exists():
        pytorch()
    else:
        print("\nskipped: the PyTorch step needs scripts/frameworks")
