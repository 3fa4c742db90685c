"""The operators by which a value reaches the host, and the caveat if it was assumed.

The analyzer knows this file's name: a copy to the host from within it needs no caveat of its own.
"""

from __future__ import annotations

import contextlib
import json
import linecache
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch

from . import compute, driver, rules, shadows, stand_ins, world
from .following import Step, following, privately, thread
from .stand_ins import Tensor, Value

ACCEPTED = re.compile(r"#\s*gpumem:\s*accept\b")
MOST_PLACES = 256
told: set[tuple[frozenset[str], tuple[tuple[str, str, int], ...]]] = set()


def program_stack() -> tuple[tuple[str, str, int], ...]:
    """Innermost first."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__package__") != __package__:
            name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
            frames.append((name, frame.f_code.co_filename, frame.f_lineno or 0))
        frame = frame.f_back
    return tuple(frames)


def reached_host(assumed: frozenset[str]) -> None:
    if not assumed or (assumed, stack := program_stack()) in told:
        return
    if any(ACCEPTED.search(linecache.getline(file, line)) for _, file, line in stack):
        return
    for sender in world.senders_missed(assumed).values():
        raise world.lack_of(sender, "a number")
    if len(told) == MOST_PLACES:
        return driver.note(driver.CAVEAT, "More places read values back than could be listed.")
    told.add((assumed, stack))
    frames = [
        # A name that is not UTF-8 has lone surrogates, which JSON cannot hold.
        {"function": name, "file": file.encode(errors="replace").decode(), "line": line}
        for name, file, line in stack
    ]
    driver.note(driver.ASSUMPTION, json.dumps({"assumed": sorted(assumed), "stack": frames}))


def value_on_host(tensor: Tensor) -> Value:
    value = shadows.snapshot(tensor).value()
    if value.assumed and rules.RULES and (said := rules.next_value(program_stack())) is not None:
        number = torch.tensor(said, dtype=torch.float64, device="cpu")
        return Value(number.to(tensor.dtype).expand(tensor.shape), shadows.NOTHING)
    reached_host(value.assumed)
    return value


@contextlib.contextmanager
def answering(count: int) -> Iterator[None]:
    outer, thread.state.answer = thread.state.answer, count
    driver.answer(count)
    try:
        yield
    finally:
        thread.state.answer = outer
        driver.answer(outer)


def item(step: Step) -> Any:
    if thread.state.answer is not None:
        return step.run()
    # We know the type, and whether the value is known, so the driver is to follow no rule here.
    with answering(0):
        step.run()
    with privately():
        return value_on_host(step.args[0]).tensor.reshape(-1)[0].item()


def copy(step: Step) -> Any:
    target, source = step.args[:2]
    if not isinstance(source, torch.Tensor) or not target.is_cpu:
        return following(step)
    if shadows.address_of(source) not in shadows.table and source.nbytes > shadows.MiB:
        reached_host(frozenset([stand_ins.ZERO]))
        return step.run()
    with answering(0):
        result = step.run()
    with privately():
        # Through `data`, so that the tensor's version is counted up only once.
        target.data.copy_(value_on_host(source).tensor)
    return result


def equal(step: Step) -> bool:
    """Its CUDA code compares without going through the dispatcher."""
    with answering(0):
        step.run()
    with privately():
        first, second = map(shadows.snapshot, step.args)
        if first.layout.size != second.layout.size:
            return False
        if step.args[0].nbytes > shadows.MiB and None in (first.contents, second.contents):
            reached_host(frozenset([stand_ins.ZERO]))
            return first.contents is second.contents
        values = first.value(), second.value()
        reached_host(values[0].assumed | values[1].assumed)
        return bool(torch.equal(values[0].tensor, values[1].tensor))


def with_count(step: Step, count: int, assumed: frozenset[str]) -> Any:
    """Runs an operator that reads the size of its result from the device."""
    reached_host(assumed)
    with answering(count):
        return following(step)


def nonzero(step: Step) -> Any:
    with privately():
        mask = compute.input_of(step.args[0])
        if mask.contents is None and step.args[0].numel():
            count, assumed = step.args[0].numel(), frozenset([stand_ins.KEEPS_ALL])
        else:
            value = mask.value()
            if mask.layout.dtype is torch.bool:
                value = stand_ins.as_selection(value)
            count, assumed = int(value.tensor.count_nonzero()), value.assumed
    return with_count(step, count, assumed)


def unique(step: Step) -> Any:
    source = step.args[0]
    with privately():
        call = compute.Call(step.op, step.args, step.kwargs)
        dim = call.argument("dim")
        if source.dtype is torch.bool and step.op.name.startswith("_unique"):
            # That kernel counts the true ones instead.
            value = call.given["self"].value()
            count, assumed = int(value.tensor.count_nonzero()), value.assumed
        elif call.given["self"].contents is None and source.numel():
            count = source.numel() if dim is None else source.shape[dim]
            assumed = frozenset([stand_ins.KEEPS_ALL])
        else:
            value = call.run({})[0]
            count, assumed = value.tensor.shape[dim or 0], value.assumed
    return with_count(step, count, assumed)


RULES = {"_local_scalar_dense": item, "copy_": copy, "equal": equal, "nonzero": nonzero}
RULES |= dict.fromkeys(["_unique", "_unique2", "unique_consecutive"], unique)
RULES |= dict.fromkeys(["unique_dim", "unique_dim_consecutive"], unique)
