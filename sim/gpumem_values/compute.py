"""Follows an operator that has run on the device: says what each of its outputs now holds."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from . import choices, shadows, stand_ins
from .shadows import NOTHING, Bytes, Contents, MiB, Snapshot, address_of, layout_of, table
from .signature import KEY, Signature, mapped, tensors_in
from .stand_ins import Tensor, Value, is_float

# Token ids, positions and masks may be large. Other integers that are, are quantized weights.
MOST_UPLOADED = {torch.int64: 64 * MiB, torch.bool: 64 * MiB}
MOST_ELEMENTS = 64 << 20
ON_CPU = torch._C.DispatchKeySet(KEY.CPU)
# These count or select by a mask, and have to agree with `nonzero` on what it holds.
SELECTING = {"nonzero", "count_nonzero", "sum", "cumsum", "index", "masked_select"}
SELECTING |= {"_index_put_impl_", "masked_scatter_"}


def is_weight(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad or type(tensor) is torch.nn.Parameter)


def has_value(tensor: Tensor) -> bool:
    if not tensor.is_cuda:
        return bool(tensor.nbytes <= MOST_UPLOADED.get(tensor.dtype, MiB))
    entry = table.get(address_of(tensor))
    if entry is None:
        return bool(tensor.numel() == 0)
    return not (entry.is_hint or is_weight(tensor))


def input_of(tensor: Tensor) -> Snapshot:
    if tensor.is_cuda:
        return Snapshot(layout_of(tensor), None) if is_weight(tensor) else shadows.snapshot(tensor)
    if not has_value(tensor):
        return Snapshot(layout_of(tensor), None)
    data = shadows.blank(tensor.nbytes)
    copy = data.view(tensor.dtype)[: tensor.numel()].view(tensor.shape).copy_(tensor.detach())
    return Snapshot(layout_of(copy), Contents(tensor.nbytes, lambda: Bytes(data, NOTHING), 0))


class Call:
    """A call with its inputs as they were, which can be repeated on the CPU."""

    def __init__(self, op: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.op, self.positional = op, len(args)
        self.given: dict[str, Any] = {}
        self.waiting, self.seed, self.has_values, self.is_too_large = 0, 0, True, False
        self.results: list[Value] | None = None
        for name, argument in op.bind(args, kwargs).items():
            if name not in op.only_written and name != "generator":
                self.given[name] = mapped(argument, torch.Tensor, self.take)

    def take(self, tensor: Tensor) -> Snapshot:
        self.has_values = self.has_values and has_value(tensor)
        self.is_too_large |= tensor.numel() > MOST_ELEMENTS or (
            not tensor.is_cuda and not has_value(tensor)
        )
        self.waiting = max(self.waiting, (snapshot := input_of(tensor)).waiting)
        return snapshot

    def argument(self, name: str) -> Any:
        return self.given.get(name, self.op.defaults.get(name))

    def run(self, targets: dict[str, Any]) -> list[Value]:
        """`targets` has the layouts of the arguments that are only written."""
        assumed = {stand_ins.RANDOM} if self.op.is_random else set()

        def fetch(snapshot: Snapshot) -> Tensor:
            value = snapshot.value()
            if self.op.name in SELECTING and snapshot.layout.dtype is torch.bool:
                value = stand_ins.as_selection(value)
            assumed.update(value.assumed)
            return value.tensor

        given = {name: mapped(one, Snapshot, fetch) for name, one in self.given.items()}
        for name in self.op.written:
            if name in targets:
                given[name] = mapped(targets[name], shadows.Layout, empty)
            elif name in given:
                given[name] = mapped(given[name], torch.Tensor, torch.clone)
        if self.op.is_random:
            given["generator"] = stand_ins.generator(self.seed)
        written = self.op.written_in(given)
        args = tuple(given.pop(name) for name in self.op.names[: self.positional])
        result = self.op.call(ON_CPU, args, given)
        return [Value(one, frozenset(assumed)) for one in written + self.op.made_in(result)]

    def result(self, targets: dict[str, Any], place: int, layout: shadows.Layout) -> Value:
        if self.results is None:
            try:
                self.results = self.run(targets)
            except (RuntimeError, IndexError, ValueError, TypeError):
                # A stand-in is out of range, or the CPU has no kernel for the type.
                self.results = []
        if place < len(self.results) and self.results[place].tensor.shape == layout.size:
            return self.results[place]
        return stand_ins.anything(layout.size, layout.dtype)


def empty(layout: shadows.Layout) -> Tensor:
    return torch.empty(layout.size, dtype=layout.dtype, device="cpu")


def may_get_values(op: Signature, given: dict[str, Any], outputs: list[Tensor]) -> bool:
    """A quick test, which spares nearly all of a model's work the rest."""
    if not op.is_computed:
        return False
    if any(one.layout is not torch.strided or one.is_nested for one in outputs):
        return False
    for output in outputs:
        if not is_float(output.dtype):
            return True
    if not outputs or outputs[0].nbytes > shadows.MOST_FLOAT_BYTES:
        return False
    return op.name in choices.OF_FLOATS or all(
        has_value(tensor)
        for name, argument in given.items()
        if name not in op.only_written
        for tensor in tensors_in(argument)
    )


def seed_of(given: dict[str, Any], output: Tensor) -> int:
    """Checkpointing restores the generator, so that the same numbers are drawn again."""
    source = given.get("generator") or torch.cuda.default_generators[output.device.index]
    return int(source.initial_seed() * 0x9E3779B1 + source.get_offset())


def follow(call: Call, given: dict[str, Any], outputs: list[Tensor]) -> None:
    op = call.op
    if torch._C._cuda_isCurrentStreamCapturing():
        # Nothing happens now, and we do not hear of it when the graph is launched.
        return forget(outputs)
    chosen = None if call.has_values else choices.choose(call, [layout_of(o) for o in outputs])
    if op.is_random:
        call.seed = seed_of(given, outputs[0])
    targets = {name: mapped(given[name], torch.Tensor, layout_of) for name in op.only_written}
    for place, output in enumerate(outputs):
        layout = layout_of(output)
        if not output.is_cuda or math.prod(layout.size) == 0:
            continue
        if is_float(layout.dtype) and (
            shadows.may_be_gradient(output) or not (chosen or call.has_values)
        ):
            shadows.forget(output)
        elif chosen:
            shadows.store(output, chosen[place], 0, is_hint=op.name == "clamp")
        elif call.is_too_large or output.is_conj() or output.is_neg():
            shadows.forget(output)
        else:
            find = functools.partial(call.result, targets, place, layout)
            shadows.store(output, find, call.waiting)


def forget(outputs: list[Tensor]) -> None:
    for output in outputs:
        if output.is_cuda and output.layout is torch.strided:
            shadows.forget(output)
