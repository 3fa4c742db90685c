"""The limits that a test's markers set."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any, Callable

import pytest

from gpumem._sizes import both_sizes, human_size, parse_device, parse_size
from gpumem.pytest_plugin._measure import Figures


def _per_device(size: object, device: object = None) -> tuple[int, str | None]:
    return parse_size(size), None if device is None else parse_device(device)


def _overall(size: object = 0) -> tuple[int, str | None]:
    return parse_size(size), None


_MARKERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "gpumem_max_peak": ("peak", _per_device),
    "gpumem_max_in_use": ("in_use", _per_device),
    "gpumem_max_leak": ("leaked", _overall),
}


@dataclass
class Limit:
    figure: str
    size: int
    device: str | None
    inherited: bool  # from a class or a module, where some tests may well use no GPU


def limits_of(item: pytest.Item) -> list[Limit]:
    """The closest marker of each kind and device. Raises ValueError for a bad one."""
    limits: dict[tuple[str, str | None], Limit] = {}
    general: dict[str, object] = {}
    for node, marker in item.iter_markers_with_node():
        if marker.name not in _MARKERS:
            continue
        figure, parse = _MARKERS[marker.name]
        try:
            inspect.signature(parse).bind(*marker.args, **marker.kwargs)
            size, device = parse(*marker.args, **marker.kwargs)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{marker.name}: {error}") from None
        if general.get(figure, node) is not node:
            continue
        if device is None:
            general[figure] = node
        limits.setdefault((figure, device), Limit(figure, size, device, node is not item))
    return list(limits.values())


def _over(what: str, value: int, limit: int) -> list[str]:
    if value <= limit:
        return []
    actual, allowed = both_sizes(value, limit)
    return [f"{what} {actual}, which is {human_size(value - limit)} over its limit of {allowed}"]


def _is_vacuous(limit: Limit, figures: Figures) -> bool:
    if limit.inherited:
        return False
    # That a test allocates nothing is worth checking, where it could have.
    if limit.size == 0 and limit.figure != "leaked":
        return not figures["process_uses_gpu"]
    if limit.device is not None:
        return limit.device not in figures["devices"]
    return not figures["devices"] and figures["leaked"] == 0


def judge(limits: list[Limit], figures: Figures) -> list[str]:
    """What is wrong; nothing if the test passes."""
    problems: list[str] = []
    for limit in limits:
        count = figures["device_count"]
        if count and limit.device not in [None, *(f"GPU:{n}" for n in range(count))]:
            problems.append(
                f"cannot judge: there is no {limit.device}; the last is GPU:{count - 1}"
            )
            continue
        if _is_vacuous(limit, figures):
            problems.append(
                f"cannot judge: the test allocated nothing on {limit.device or 'a GPU'} "
                "(a child process's memory is not counted)"
            )
            continue
        if limit.figure == "leaked":
            problems += _over("the test leaked", figures["leaked"], limit.size)
            continue
        named = {other.device for other in limits if other.figure == limit.figure}
        for device, rise in figures["devices"].items():
            if limit.device != (device if device in named else None):
                continue
            value = rise["peak"] if limit.figure == "peak" else rise["in_use"]
            if value is None:
                problems.append(f"cannot judge: no pool reports what is in use on {device}")
            else:
                problems += _over(f"{device} {limit.figure} was", value, limit.size)
    return list(dict.fromkeys(problems))
