"""The job of `--world-size`, of which only some ranks run.

sim/libraries/nccl_world.h describes the variables and the files.
"""

from __future__ import annotations

import bisect
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from . import driver

IS_PARTIAL = "GPUMEM_WORLD_FOLDER" in os.environ
FOLDER = Path(os.environ.get("GPUMEM_WORLD_FOLDER", ""))
SIZE = int(os.environ.get("GPUMEM_WORLD_SIZE", "1"))
RANK = int(os.environ.get("GPUMEM_WORLD_RANK", "0"))
RUNNING = [int(rank) for rank in os.environ.get("GPUMEM_WORLD_RANKS", "0").split(",")]
MOST_RUNNING = 16

# Each completes the sentence "It was assumed that ...".
SAME = "a rank that did not run would have broadcast what this one held"
NOT_SENT = "rank {}, which did not run, sent zeros"

differing: set[int] = set()


def refusal(why: str) -> RuntimeError:
    """The report has it too, since a program may catch the error and carry on."""
    driver.note(driver.PROBLEM, why)
    return RuntimeError(f"gpumem: {why}")


def lack_of(rank: int, what: str) -> RuntimeError:
    note_differing([rank])
    wanted = {*RUNNING, *differing}
    choice = ",".join(map(str, sorted(wanted if len(wanted) <= MOST_RUNNING else {RANK, rank})))
    return refusal(
        f"rank {RANK} needs {what} from rank {rank}, which did not run; give --rank {choice}"
    )


def senders_missed(assumed: Iterable[str]) -> dict[str, int]:
    found = (re.fullmatch(NOT_SENT.format(r"(\d+)"), one) for one in assumed)
    return {match[0]: int(match[1]) for match in found if match}


def is_placeholder(tensor: Any) -> bool:
    """Programs make room for a number that is to come with a 0 or a -1."""
    return not tensor.is_floating_point() and not (tensor.long() > 0).any()


def note_joined() -> None:
    (FOLDER / f"joined-{RANK}").touch()


def has_joined() -> bool:
    return (FOLDER / f"joined-{RANK}").exists()


def has_ended(rank: int) -> bool:
    return (FOLDER / f"ended-{rank}").exists()


def note_differing(ranks: Iterable[int]) -> None:
    for rank in set(ranks) - differing:
        differing.add(rank)
        (FOLDER / f"differs-{rank}").touch()


def note_peer(members: Sequence[int], peer: int) -> None:
    """Ranks that send to each other are taken for the stages of a pipeline.

    A group of its own has one rank of each. Otherwise they lie at equal distances in the job.
    """
    stride = abs(peer - RANK)
    if stride == 0 or peer in differing:
        return
    stages = members if 2 < len(members) < SIZE else range(RANK % stride, SIZE, stride)
    if len({*stages, *RUNNING}) > MOST_RUNNING:
        stages = [*stages[:2], stages[-1]]
    note_differing(stages)


def answering_for(members: Sequence[int]) -> list[int]:
    """For each member, the one whose values it has: the nearest before it that runs, if any."""
    places = [place for place, rank in enumerate(members) if rank in RUNNING]
    return [
        members[places[max(0, bisect.bisect_right(places, place) - 1)]]
        for place in range(len(members))
    ]
