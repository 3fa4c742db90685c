"""A program that allocates from 100,000 stacks, and has as many blocks live at its peak."""

from pathlib import Path

from measure import BUILD, DRIVER, gpumem_cost, row, scratch

LOAD = BUILD / "test/programs/load"
MiB = 1 << 20


def stacks(count=100_000):
    def measure(label, *arguments, **variables):
        usage, memory = gpumem_cost(*arguments, folder=folder, **variables)
        row(f"  {label} ({memory:.0f} MiB)", usage.seconds, unit="s", digits=2)

    print(f"{count:,} stacks")
    with scratch() as folder:
        for name, live in {"old": count, "new": count + count // 10}.items():
            load = [LOAD, 2 * live, count, live]
            measure("run, with its report", "run", "-q", "-o", name, *load, LD_PRELOAD=DRIVER)
        measure("diff", "diff", "old", "new")
        measure("report of its report.json", "report", "new/report.json")
        measure("the compact form", "report", "new", "--format=compact", "-ocompact.json")
        measure("report of the compact form", "report", "compact.json")
        for file in ("new/report.json", "compact.json"):
            row(f"  size of {file}", Path(folder, file).stat().st_size / MiB, unit="MiB")
