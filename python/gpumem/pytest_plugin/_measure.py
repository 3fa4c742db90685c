"""What one test did to the process's GPU memory."""

from __future__ import annotations

import ctypes
import gc
import sys
from typing import NamedTuple, Optional, TypedDict

import gpumem
from gpumem import _scopes, _shim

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
    device_count: int  # 0 until the driver has started
    unreliable: Optional[str]  # noqa: UP045


class _Usage(NamedTuple):
    devices: list[_shim.Usage]
    other_unkept: int


def _usage() -> _Usage | None:
    devices = (_shim.Usage * _shim.MOST_DEVICES)()
    count, other = ctypes.c_size_t(len(devices)), ctypes.c_uint64()
    known = _shim.call("tidy_usage", devices, count, other) == _shim.Status.OK
    return _Usage(list(devices[: count.value]), other.value) if known else None


def _figures(first: _Usage, last: _Usage, left: int) -> Figures:
    after = last.devices
    before = first.devices + [_shim.Usage() for _ in after[len(first.devices) :]]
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
    grown += max(0, last.other_unkept - first.other_unkept)
    return Figures(
        devices=devices,
        leaked=max(left, grown),
        process_uses_gpu=left + grown > 0 or any(device.allocations for device in after),
        device_count=len(after),
        unreliable="; ".join(gpumem.memory()["reasons"]) or None,
    )


class Meter:
    """Measures one test at a time, in a tidy scope of its name. It never starts the driver."""

    def __init__(self) -> None:
        self._tests = 0
        self._exact = False
        self._before: _Usage | None = None
        self._outer_tidy: gpumem.Leftovers | None = None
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
        self._outer_tidy = _scopes.innermost_tidy()

    def end(self) -> Figures:
        if self._exact:
            gc.collect()
        after = _usage()
        left = _shim.Leftovers()
        _shim.call("tidy_end", left)
        if _scopes.innermost_tidy() is not self._outer_tidy:
            why = "a tidy scope began or ended in the test, but not both"
        elif self._before is None or after is None:
            why = "gpumem had no room for the test's scope, or the test closed it"
        else:
            return _figures(self._before, after, left.bytes)
        return Figures(devices={}, leaked=0, process_uses_gpu=False, device_count=0, unreliable=why)
