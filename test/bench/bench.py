"""bench.py [calls] [start] [report] [pytorch] [jobs] [stacks] [ranks] [snapshot] [scaling]

See docs/performance.md.
"""

import os
import sys
from functools import partial
from pathlib import Path
from statistics import mean

import large_snapshot
from jobs import jobs
from measure import BUILD, DRIVER, GPUMEM, SHIM, gpumem_cost, medians, row, run, scratch
from ranks import multiply, record_four_ranks
from scaling import scaling
from stacks import stacks
from turns import TORCH_PYTHON, take_turns

CALLS = BUILD / "test/bench/calls"
LOAD = BUILD / "test/programs/load"
WITH_SHIM = f"{SHIM}:{DRIVER}"
MiB = 1 << 20

UNDER_MEMRAY = """
import ctypes, sys, memray
with memray.Tracker("memray.bin", native_traces=sys.argv[2] == "native"):
    ctypes.CDLL(sys.argv[1]).run_case(b"malloc", 1, ctypes.c_long(int(sys.argv[3])))
"""


def each_round(command, rounds, threads=1, preload=DRIVER, **variables):
    """In ns, without what it takes to start."""
    busy, idle = (run(*command, n, LD_PRELOAD=preload, **variables).seconds for n in (rounds, 0))
    return 1e9 * (busy - idle) / rounds / threads


def calls():
    def added(case, threads=1, rounds=3_000_000, **variables):
        command = [CALLS, case, threads]
        profiled = each_round(command, rounds, threads, WITH_SHIM, **variables)
        return profiled - each_round(command, rounds, threads)

    def added_apart():
        """Two cores may share more than our code does, as hyperthreads do."""
        both = ["sh", "-c", '"$0" "$@" & "$0" "$@"; wait', CALLS, "launch", 1]
        return each_round(both, 10_000_000, 2, WITH_SHIM) - each_round(both, 10_000_000, 2)

    def added_under(tool, case, rounds):
        return each_round(tool, rounds) - each_round([CALLS, case, 1], rounds)

    memray = [sys.executable, "-c", UNDER_MEMRAY, CALLS.with_name("libcalls.so")]
    cases = {
        "stacks": partial(added, "pair"),
        "run": partial(added_under, [GPUMEM, "run", "-q", CALLS, "pair", 1], "pair", 2_000_000),
        "heaptrack": partial(added_under, ["heaptrack", CALLS, "malloc", 1], "malloc", 1_000_000),
        "native": partial(added_under, [*memray, "native"], "malloc", 1_000_000),
        "plain": partial(added, "pair", GPUMEM_STACKS="none"),
        "memray": partial(added_under, [*memray, "plain"], "malloc", 3_000_000),
        "launch": partial(added, "launch", 1, 10_000_000),
        "launches": partial(added, "launch", 2, 10_000_000),
        "clock": partial(each_round, [CALLS, "clock", 1], 5_000_000),
        "apart": added_apart,
    }
    times = medians(cases, 9)
    for label, case, peer, theirs in [
        ("allocate/free pair, 64 sites, 20 frames", "stacks", "heaptrack", "heaptrack"),
        ("", "stacks", "Memray, with native stacks", "native"),
        ("  with run's report and packing", "run", "heaptrack", "heaptrack"),
        ("  without stacks", "plain", "Memray", "memray"),
        ("launch", "launch", "one clock_gettime", "clock"),
        ("  from two threads", "launches", "the same from two processes at once", "apart"),
    ]:
        row(label, times[case], peer, times[theirs])


def start():
    with scratch() as folder:
        starts = partial(
            run, "sh", "-c", "for i in $(seq 300); do $0 /bin/true; done", folder=folder
        )
        cases = {
            name: partial(lambda shim: starts(f"env LD_PRELOAD={shim}").seconds / 0.3, shim)
            for name, shim in {"shim": SHIM, "alone": ""}.items()
        }
        times = medians(cases, 5)
        row(
            "start of a process without CUDA, added",
            times["shim"] - times["alone"],
            unit="ms",
            digits=2,
        )
        print(f"  files that it made: {len(os.listdir(folder))}")


def report():
    def measure(capture):
        usage, memory[capture] = gpumem_cost("report", capture, "-o/dev/null", folder=folder)
        return usage.seconds

    # Each has its label, its millions of events and the program's arguments.
    loads = {
        "plain": ("report, 10 million events", 10, [5_000_000, 64, 64]),
        "live": ("  with a million live blocks", 10, [5_000_000, 64, 1_000_000]),
        "pool": ("  of a pool, with steps", 11, [5_000_000, 64, 64, "pool"]),
        "live-pool": (
            "  of a pool, with a million live blocks",
            11,
            [5_000_000, 64, 1_000_000, "pool"],
        ),
        "long": ("  100 million events", 100, [50_000_000, 64, 64]),
    }
    memory = {}
    with scratch() as folder:
        for name, (_, _, arguments) in loads.items():
            run(
                GPUMEM,
                "run",
                "-q",
                "--max-capture=2GiB",
                "-o",
                name,
                LOAD,
                *arguments,
                folder=folder,
                LD_PRELOAD=DRIVER,
            )
        run(
            "heaptrack",
            "-o",
            "heap",
            CALLS,
            "malloc",
            1,
            5_000_000,
            folder=folder,
            LD_PRELOAD=DRIVER,
        )
        [heap] = Path(folder).glob("heap.*")
        cases = {name: partial(measure, name) for name in loads}
        cases["heaptrack"] = lambda: run("heaptrack_print", heap).seconds
        # Means, since the machine has a fast and a slow state, and a median would be of either.
        rounds = [{name: case() for name, case in cases.items()} for _ in range(15)]
        times = {name: mean(one[name] for one in rounds) for name in cases}
        for name, (label, millions, _) in loads.items():
            label = f"{label} ({memory[name]:.0f} MiB)"
            row(label, millions / times[name], "heaptrack_print", 10 / times["heaptrack"], "M/s")
        print(f"  ten times the events take {times['long'] / times['plain']:.1f} times as long")
        page = run(GPUMEM, "report", "plain", "--format=html", "-o", "page.html", folder=folder)
        row("  as HTML", 10 / page.seconds, unit="M/s")
        time_page(Path(folder, "page.html"))


def time_page(file):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")

        def seconds():
            tab = browser.new_page()
            tab.goto(file.as_uri())
            return (
                tab.evaluate("new Promise(requestAnimationFrame).then(() => performance.now())")
                / 1000
            )

        opens = medians({"page": seconds}, 3)["page"]
    row(f"  its page of {file.stat().st_size / MiB:.1f} MiB opens in", opens, unit="s", digits=2)


def pytorch():
    if not TORCH_PYTHON.exists():
        return print("skipped: the PyTorch step needs scripts/frameworks")
    options = {"on": [], "off": ["--layers", "off"], "advise": ["--advise"]}
    with scratch() as folder:
        turns = take_turns(folder, [Path(__file__).with_name("pytorch_step.py")], options, 40)
        sizes = {file.name: file.stat().st_size for file in Path(folder, "on").iterdir()}

    turns.row(f"PyTorch step of {turns.alone():.0f} ms, added", "on")
    turns.row("  with --layers off", "off")
    turns.row("  with --advise", "advise")
    last = {name: float(words) for name, words in turns.last_words.items()}
    capture = sum(sizes.values()) - sizes["report.json"]
    label = f"capture, for each of {last['on']:,.0f} events"
    row(label, capture / last["on"], "PyTorch's snapshot", last["history"], "B", digits=2)
    row("  with its report.json", sum(sizes.values()) / last["on"], unit="B")


def ranks():
    if not TORCH_PYTHON.exists():
        return print("skipped: the report of many ranks needs scripts/frameworks")
    with scratch() as folder:
        record_four_ranks(Path(folder, "usual"))
        record_four_ranks(Path(folder, "odd"), "evaluate")
        large = Path(folder, "large")
        multiply(Path(folder, "usual"), large, 4, [host for host in range(256) if host != 129])
        multiply(Path(folder, "odd"), large, 4, [129])
        page = ["report", "--format=html", "-opage.html"]
        for command in (["report"], page, ["check", "--max-peak=75GiB"]):
            usage, memory = gpumem_cost(*command, "large", folder=folder)
            label = f"{' '.join(command[:2])} of 1,024 ranks ({memory:.0f} MiB)"
            row(label, usage.seconds, unit="s")
            if command == ["report"]:
                print(usage.output)


def snapshot():
    with scratch() as folder:
        file = Path(folder, "large.pickle")
        entries = large_snapshot.write(file, 1 << 30)
        print(f"a snapshot of {file.stat().st_size / MiB:,.0f} MiB, with {entries:,} entries")
        for format in ("text", "html"):
            usage, memory = gpumem_cost("report", file, "--format", format, "-oout", folder=folder)
            row(f"  its {format} report ({memory:.0f} MiB)", usage.seconds, unit="s")


if __name__ == "__main__":
    for part in (calls, start, report, pytorch, jobs, stacks, ranks, snapshot, scaling):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
