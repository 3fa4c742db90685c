"""Gloo's collectives under `--world-size`. They follow the rules of NCCL's stand-in, and the ranks
that run talk through their store.
"""

from __future__ import annotations

import functools
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import driver, world, world_store
from .signature import tensors_in
from .stand_ins import Tensor, is_float

REDUCTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}


def post(store: Any, tensors: Sequence[Tensor]) -> None:
    flat = [one.detach().reshape(-1).contiguous().view(torch.uint8).tolist() for one in tensors]
    store.set(str(world.RANK), pickle.dumps([bytearray(one) for one in flat]))


def collect(store: Any, sender: int, like: Sequence[Tensor]) -> list[Tensor]:
    if not world_store.wait_for(store, str(sender), [sender]):
        raise world.refusal(f"rank {world.RANK} waits for rank {sender}, which never sends")
    return [
        torch.frombuffer(data, dtype=one.dtype).view(one.shape) if data else one.clone()
        for data, one in zip(pickle.loads(store.get(str(sender))), like)
    ]


def from_all(name: str, members: list[int], own: list[Tensor]) -> list[list[Tensor]]:
    answering = world.answering_for(members)
    sent = {world.RANK: [one.clone() for one in own]}
    if others := set(answering) - {world.RANK}:
        store = world_store.shared(name)
        post(store, own)
        sent |= {rank: collect(store, rank, own) for rank in others}
    return [sent[rank] for rank in answering]


def from_one(name: str, sender: int, receivers: list[int], tensors: list[Tensor]) -> None:
    if sender == world.RANK:
        if set(receivers) & set(world.RUNNING) - {sender}:
            post(world_store.shared(name), tensors)
    elif sender in world.RUNNING:
        for tensor, value in zip(tensors, collect(world_store.shared(name), sender, tensors)):
            tensor.copy_(value)
    elif all(is_float(one.dtype) for one in tensors) or (
        len(receivers) > 1 and not any(map(world.is_placeholder, tensors))
    ):
        driver.note(driver.CAVEAT, f"On the CPU, it was assumed that {world.SAME}.")
    else:
        raise world.lack_of(sender, "a number")


def name_of(reduction: Any) -> str:
    kinds = torch.distributed.ReduceOp
    if hasattr(kinds, "unbox"):
        return str(kinds.unbox(reduction).op.name)
    # An older PyTorch hides it from a kernel, but not in the function that made the call.
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    chosen = getattr(frame.f_locals.get("opts"), "reduceOp", None)
    return "SUM" if chosen is None else str(chosen.op.name)


def reduced(values: Sequence[Tensor], how: Any) -> Tensor:
    name = name_of(how)
    total = functools.reduce(REDUCTIONS["SUM" if name == "AVG" else name], values)
    return total / len(values) if name == "AVG" else total


def exchange(op: str, given: dict[str, Any], group: Any, members: list[int]) -> None:
    """Writes the operator's results."""
    name, place = f"gloo {group.group_name}", members.index(world.RANK)
    first, second = (list(tensors_in(one)) for one in list(given.values())[:2])
    if op in ("barrier", "monitored_barrier_"):
        from_all(name, members, [])
    elif op == "broadcast_":
        from_one(name, members[given["root_rank"]], members, first)
    elif op in ("send", "recv_"):
        sender, receiver = members[given.get("src", place)], members[given.get("dst", place)]
        from_one(f"{name} {sender} {receiver} {given['tag']}", sender, [receiver], first)
    elif op in ("allreduce_", "allreduce_coalesced_", "reduce_"):
        for tensor, values in zip(first, zip(*from_all(name, members, first))):
            tensor.copy_(reduced(values, given["reduce_op"]))
    elif op in ("allgather_", "gather_"):
        for tensor, sent in zip(first, from_all(name, members, second)):
            tensor.copy_(sent[0])
    elif op in ("_allgather_base_", "allgather_into_tensor_coalesced_"):
        for tensor, values in zip(first, zip(*from_all(name, members, second))):
            tensor.copy_(torch.stack(values).view(tensor.shape))
    elif op == "scatter_":
        root = members[given["root_rank"]]
        pieces = second or [first[0].clone() for _ in members]
        from_one(name, root, members, pieces)
        first[0].copy_(pieces[place])
    else:
        raise world.refusal(f"Gloo's {op.strip('_')} cannot be answered for ranks that do not run")


@functools.lru_cache(maxsize=1)
def lone_group() -> Any:
    return torch.distributed.ProcessGroupGloo(None, 0, 1)


def completed(results: list[Tensor]) -> Any:
    """The work of an operator that has nothing left to do. DDP asks it for its results."""
    return (lone_group().broadcast(results) if results else lone_group().barrier()).boxed()
