"""Ask the gpumem profiler about this process's GPU memory, and read its reports.

The queries need a process that was started by `gpumem run`. Scopes work anywhere, and do nothing
without it.
"""

import importlib

from gpumem._memory import (
    InUse,
    Memory,
    MemoryInfo,
    get_memory_growth,
    get_memory_info,
    keep,
    label,
    memory,
    reset_memory_stats,
    set_log_device_placement,
)
from gpumem._report import load_report
from gpumem._scopes import Leftovers, scope, tidy
from gpumem._shim import NotProfiledError, is_profiled

__all__ = [
    "InUse",
    "Leftovers",
    "Memory",
    "MemoryInfo",
    "NotProfiledError",
    "get_memory_growth",
    "get_memory_info",
    "is_profiled",
    "keep",
    "label",
    "load_report",
    "memory",
    "reset_memory_stats",
    "scope",
    "set_log_device_placement",
    "tidy",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext gpumem` calls."""
    # By name, so that a user's type checker does not follow it and miss IPython.
    importlib.import_module("gpumem._notebook").load(shell)


def unload_ipython_extension(shell: object) -> None:
    importlib.import_module("gpumem._notebook").unload(shell)
