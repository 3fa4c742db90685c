"""Launchers under `--world-size`: torchrun, which `accelerate launch` uses too, and `mp.spawn`.

Each rank that runs has its own copy of the command. So a launcher starts that one worker, and meets
nobody, whatever hosts its options name.
"""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from . import world


def variables(launchers_ranks: int) -> dict[str, str]:
    """A launcher may use fewer of a host's cards than it has."""
    visible = os.environ["GPUMEM_WORLD_CARDS"].split(",")
    per_host, local = min(len(visible), launchers_ranks), world.RANK % len(visible)
    host, new_local = divmod(world.RANK, per_host)
    # The rank keeps its card, which no other has.
    visible[local], visible[new_local] = visible[new_local], visible[local]
    chosen = {
        "GPUMEM_WORLD_PER_HOST": per_host,
        "CUDA_VISIBLE_DEVICES": ",".join(visible),
        "RANK": world.RANK,
        "WORLD_SIZE": world.SIZE,
        "LOCAL_RANK": new_local,
        "LOCAL_WORLD_SIZE": min(per_host, world.SIZE - host * per_host),
        "GROUP_RANK": host,
        "GROUP_WORLD_SIZE": -(-world.SIZE // per_host),
        "MASTER_ADDR": "127.0.0.1",
    }
    return {name: str(value) for name, value in chosen.items()}


def launch_agent(config: Any, entrypoint: Any, args: Sequence[Any], **_: Any) -> dict[int, Any]:
    chosen = variables(config.nproc_per_node)
    args = [
        one.replace("${local_rank}", chosen["LOCAL_RANK"]) if isinstance(one, str) else one
        for one in args
    ]
    if callable(entrypoint):
        os.environ.update(chosen)
        return {world.RANK: entrypoint(*args)}
    status = subprocess.call([entrypoint, *map(str, args)], env={**os.environ, **chosen})
    if status != 0:
        sys.exit(status if status > 0 else 128 - status)
    return {world.RANK: None}


def change(module: Any) -> None:
    module.launch_agent = launch_agent


def change_spawn(module: Any) -> None:
    start_all = module.start_processes

    def run_as(index: int, function: Any, _: int, *args: Any) -> None:
        function(index, *args)

    # The child finds it by name, in a module that it can import.
    run_as.__module__, run_as.__qualname__ = module.__name__, "_run_as"
    module._run_as = run_as

    @functools.wraps(start_all)
    def start_processes(
        fn: Any, args: Sequence[Any] = (), nprocs: int = 1, *rest: Any, **named: Any
    ) -> Any:
        cards = len(os.environ["GPUMEM_WORLD_CARDS"].split(","))
        # Other processes are a rank's workers, or too many to be a host's ranks.
        if world.has_joined() or not 1 < nprocs <= cards or world.SIZE % nprocs != 0:
            return start_all(fn, args, nprocs, *rest, **named)
        chosen = variables(nprocs)
        os.environ.update(chosen)
        one = functools.partial(run_as, int(chosen["LOCAL_RANK"]), fn)
        return start_all(one, args, 1, *rest, **named)

    module.start_processes = start_processes
