"""Runs a PyTorch program on the simulator alone, with PyTorch's own history and under gpumem.

For each line that the program reads, it prints the CPU time of its work. The machine's speed
drifts, so all the copies stay alive and take turns.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE, Popen

from measure import BUILD, GPUMEM, row

TORCH_PYTHON = BUILD.parent / ".deps/frameworks/cu13/bin/python"
# The shim would put itself back into a child that it is to follow, and keep its books there.
LEAVE_SHIM = "GPUMEM_FOLLOW=off LD_PRELOAD=${LD_PRELOAD#*libgpumem.so:}"
WITHOUT_SHIM = ["sh", "-c", f'unset NVTX_INJECTION64_PATH; {LEAVE_SHIM} exec "$@"', "sh"]


@dataclass
class Turns:
    rounds: list[dict[str, float]]
    last_words: dict[str, str]

    def alone(self):
        return median(one["alone"] for one in self.rounds)

    def added(self, name):
        return median(one[name] - one["alone"] for one in self.rounds)

    def row(self, label, name):
        row(label, self.added(name), "PyTorch's history", self.added("history"), "ms")


def has_shim(run):
    """Whether the program of that `gpumem run` has it."""
    children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    return any("/libgpumem.so" in Path(f"/proc/{pid}/maps").read_text() for pid in children)


def take_turns(folder, program, options, rounds):
    """`options` has gpumem's for each name, which is also that of its capture in `folder`."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [TORCH_PYTHON, *program]
    commands = {
        "alone": [*WITHOUT_SHIM, *command],
        "history": [*WITHOUT_SHIM, *command, "history"],
        **{name: [*own, *command] for name, own in options.items()},
    }
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": DEVNULL, "text": True, "cwd": folder}
    processes = {
        name: Popen([GPUMEM, "run", "-q", "--simulate", "h100", "-o", name, *words], **pipes)
        for name, words in commands.items()
    }

    def turn(process):
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    times = [{name: turn(one) for name, one in processes.items()} for _ in range(rounds + 1)]
    for name, one in processes.items():
        assert has_shim(one) == (name in options), name
    return Turns(times[1:], {name: one.communicate()[0] for name, one in processes.items()})
