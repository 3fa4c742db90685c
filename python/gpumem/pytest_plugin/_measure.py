"""What one test did to the process's GPU memory."""

from __future__ import annotations

import ctypes
import gc
import sys
from typing import Optional, TypedDict

import gpumem
from gpumem import _shim

# A process has room for 16,384 scopes, and the tests may have some of their own.
_MOST_NAMED = 8000
_LATER_TESTS = "(later tests)"


class Rise(TypedDict):
    """How far each layer rose above where it stood when the test began."""

    peak: int
    in_use: Optional[int]  # noqa: UP045


class Figures(TypedDict):
    """Plain data, so that it can cross from a pytest-xdist worker."""

    devices: dict[str, Rise]  # those on which the test allocated
    leaked: int
    process_uses_gpu: bool
    unreliable: Optional[str]  # noqa: UP045


def _usage() -> list[_shim.Usage] | None:
    devices = (_shim.Usage * _shim.MOST_DEVICES)()
    count = ctypes.c_size_t(len(devices))
    known = _shim.call("tidy_usage", devices, count) == _shim.Status.OK
    return list(devices[: count.value]) if known else None


def _figures(before: list[_shim.Usage], after: list[_shim.Usage], left: int) -> Figures:
    before = before + [_shim.Usage() for _ in after[len(before) :]]
    devices: dict[str, Rise] = {}
    for ordinal, (start, end) in enumerate(zip(before, after)):
        if end.allocations == start.allocations:
            continue
        in_use = None
        if end.in_use_peak != _shim.UNKNOWN:
            in_use = end.in_use_peak - (start.in_use_peak != _shim.UNKNOWN) * start.in_use_peak
        devices[f"GPU:{ordinal}"] = Rise(peak=end.peak - start.peak, in_use=in_use)
    # The scope knows its own thread's blocks one by one; other threads show in the totals.
    grown = sum(max(0, end.unkept - start.unkept) for start, end in zip(before, after))
    return Figures(
        devices=devices,
        leaked=max(left, grown),
        process_uses_gpu=left > 0 or any(device.allocations for device in after),
        unreliable="; ".join(gpumem.memory()["reasons"]) or None,
    )


class Meter:
    """Measures one test at a time, in a tidy scope of its name. It never starts the driver."""

    def __init__(self) -> None:
        self._tests = 0
        self._exact = False
        self._before: list[_shim.Usage] | None = None
        with gpumem.tidy(_LATER_TESTS):
            pass

    def begin(self, name: str, exact: bool) -> None:
        """`exact` collects garbage on both sides, which is too slow to do for every test."""
        self._tests += 1
        self._exact = exact
        if exact:
            # pytest keeps the last failure's frames until the next test has begun.
            for kept in ("last_type", "last_value", "last_traceback", "last_exc"):
                vars(sys).pop(kept, None)
            gc.collect()
        _shim.call("tidy_begin", _shim.c_text(name if self._tests < _MOST_NAMED else _LATER_TESTS))
        self._before = _usage()

    def end(self) -> Figures:
        if self._exact:
            gc.collect()
        after = _usage()
        left = _shim.Leftovers()
        _shim.call("tidy_end", left)
        if self._before is not None and after is not None:
            return _figures(self._before, after, left.bytes)
        why = "gpumem had no room for the test's scope, or the test closed it"
        return Figures(devices={}, leaked=0, process_uses_gpu=False, unreliable=why)
