"""torch.distributed's operators under `--world-size`."""

from __future__ import annotations

from typing import Any

import torch

from . import collectives, compute, shadows, world, world_host
from .following import Step, privately
from .signature import tensors_in
from .stand_ins import Tensor, Value, is_float
from .world_groups import expect, members_of


def receive_nothing(tensor: Tensor, sender: int, is_broadcast: bool) -> None:
    """An integer that nobody sent is an error if it reaches the host, since it may be a size."""
    before = shadows.snapshot(tensor)
    is_kept = is_broadcast and before.contents is not None
    if is_float(tensor.dtype) and not is_kept:
        return compute.forget([tensor])

    def find() -> Value:
        held = before.value()
        if is_kept and not world.is_placeholder(held.tensor):
            return Value(held.tensor, held.assumed | {world.SAME})
        return Value(torch.zeros_like(held.tensor), frozenset([world.NOT_SENT.format(sender)]))

    shadows.store(tensor, find, before.waiting)


def fill_in(outputs: list[Tensor], members: list[int]) -> None:
    """A list may be gathered by a transfer from each rank, and so lack those of the absent."""
    answering = world.answering_for(members)
    sent = {rank: shadows.snapshot(outputs[members.index(rank)]) for rank in set(answering)}
    for tensor, member, rank in zip(outputs, members, answering):
        if member == rank:
            continue
        if tuple(tensor.shape) != sent[rank].layout.size:
            receive_nothing(tensor, member, False)
        elif sent[rank].contents is not None:
            shadows.store(tensor, sent[rank].value, sent[rank].waiting)


def on_gloo(step: Step, given: dict[str, Any], group: Any, members: list[int]) -> Any:
    name = step.op.name
    if "barrier" not in name and any(one.is_cuda for one in tensors_in(step.args)):
        raise world.refusal(
            "Gloo can be answered for only on the CPU; use NCCL for a GPU's tensors"
        )
    with privately(), torch.no_grad():
        world_host.exchange(name, given, group, members)
    if name == "monitored_barrier_":
        return None
    work = world_host.completed(step.args[0] if name == "allreduce_" else [])
    return (step.args[0], work) if step.op.has_several_results else work


def collective(step: Step) -> Any:
    given = step.op.bind(step.args, step.kwargs)
    if "process_group" not in given:
        return step.run()
    group = torch.distributed.ProcessGroup.unbox(given["process_group"])
    members = members_of(group)
    place = given.get("dst", given.get("src"))
    peer = -1 if place is None else members[place]
    is_cuda = step.keys.has(torch._C.DispatchKey.CUDA)
    if group._get_backend(torch.device("cuda" if is_cuda else "cpu")).name() == "gloo":
        return on_gloo(step, given, group, members)

    expect(members, peer)
    if place is not None:
        world.note_peer(members, peer)
    name = step.op.name
    if name in ("recv_", "broadcast_", "scatter_"):
        sender = peer if name == "recv_" else members[given["root_rank"]]
        if sender not in world.RUNNING:
            result = step.run()
            with privately():
                for tensor in tensors_in(step.args[0]):
                    receive_nothing(tensor, sender, name == "broadcast_")
            return result
    result = collectives.collective(step)
    if name in ("allgather_", "gather_") and (outputs := list(tensors_in(step.args[0]))):
        with privately():
            fill_in(outputs, members)
    return result
