"""torch.distributed's operators. Small values go through device memory, where NCCL's stand-in
really moves and reduces them.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from . import compute, driver, reads, shadows, stand_ins, world
from .following import Step, privately
from .shadows import NOTHING, Bytes, Contents, MiB, address_of
from .signature import tensors_in
from .stand_ins import Tensor, is_float

# Metrics and flags, but not a model's parameters.
MOST_FLOAT_BYTES = 16 << 10
# The stand-in moves 1 MiB for each rank.
MOST_INTEGER_BYTES = min(max(16, world.SIZE), 256) * MiB
MOST_REDUCED_BYTES = max(MOST_FLOAT_BYTES, 256 * MiB // world.SIZE)


def is_small(tensor: Tensor) -> bool:
    most = MOST_FLOAT_BYTES if is_float(tensor.dtype) else MOST_INTEGER_BYTES
    return bool(0 < tensor.untyped_storage().nbytes() <= most)


def publish(tensor: Tensor) -> None:
    """Puts what its storage is taken to hold into device memory."""
    storage, contents = tensor.untyped_storage(), shadows.contents_of(tensor)
    size = storage.nbytes()
    data = (contents.get() if contents else shadows.unknown_bytes(size, tensor.dtype)).data
    driver.write(storage.data_ptr(), data.data_ptr(), size)


def fetch(address: int, size: int, assumed: frozenset[str]) -> Bytes:
    data = shadows.blank(size)
    driver.read(data.data_ptr(), address, size)
    return Bytes(data, assumed)


def expect(tensor: Tensor, assumed: frozenset[str]) -> None:
    """The bytes are fetched at the tensor's next use: a batch of transfers ends after its calls."""
    address, size = tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
    contents = Contents(size, functools.partial(fetch, address, size, assumed), 0)
    shadows.keep(tensor, contents, on_device=True)


def roles(step: Step) -> tuple[list[Tensor], list[Tensor]]:
    """What this rank contributes, and what it may be given."""
    name = step.op.name
    first, second = ([t for t in tensors_in(one) if t.is_cuda] for one in step.args[:2])
    if name.startswith("broadcast"):
        group = torch.distributed.ProcessGroup.unbox(step.args[1])
        return (first, []) if group.rank() == step.args[2] else ([], first)
    if name.startswith(("allreduce", "reduce_")) and "scatter" not in name:
        return first, first
    return (first, []) if name == "send" else (second, first)


def collective(step: Step) -> Any:
    if step.op.name in ("barrier", "check_for_nan") or torch._C._cuda_isCurrentStreamCapturing():
        return step.run()
    with privately():
        inputs, outputs = roles(step)
        is_moved = all(is_small(one) for one in inputs + outputs)
        is_moved = is_moved and all(one.nbytes <= MiB for one in inputs or outputs)
        if "reduce" in step.op.name:
            is_moved = is_moved and all(one.nbytes <= MOST_REDUCED_BYTES for one in inputs)
        assumed = NOTHING
        if is_moved:
            assumed = assumed.union(*(shadows.snapshot(one).value().assumed for one in inputs))
            for tensor in {address_of(one): one for one in inputs + outputs}.values():
                publish(tensor)
            if not outputs and not any(is_float(one.dtype) for one in inputs):
                # The other ranks will take these for known.
                reads.reached_host(assumed.difference(world.senders_missed(assumed)))
    result = step.run()
    with privately():
        if is_moved:
            for tensor in outputs:
                from_others = not inputs and is_float(tensor.dtype)
                expect(tensor, frozenset([stand_ins.RECEIVED]) if from_others else assumed)
        else:
            compute.forget(outputs)
    return result
