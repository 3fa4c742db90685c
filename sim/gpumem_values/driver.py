"""The simulated driver's own functions, which sim/private_calls.h describes."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p

# These keep the GIL: none of them waits for anything but the driver's lock.
library = ctypes.PyDLL("libcuda.so.1")
library.gpumem_sim_note.argtypes = [c_int, c_char_p]
library.gpumem_sim_move.argtypes = [c_void_p, c_void_p, c_size_t]
library.gpumem_sim_answer.argtypes = [c_int64]
library.gpumem_sim_launches.restype = POINTER(c_uint64)

CAVEAT, PROBLEM, ASSUMPTION = 1, 2, 4


def note(kind: int, text: str) -> None:
    library.gpumem_sim_note(kind, text.encode(errors="backslashreplace"))


def write(address: int, source: int, size: int) -> None:
    library.gpumem_sim_move(address, source, size)


def read(target: int, address: int, size: int) -> None:
    """Simulated memory lies in this process."""
    ctypes.memmove(target, address, size)


def answer(count: int | None) -> None:
    library.gpumem_sim_answer(-1 if count is None else count)


def launch_counter() -> c_uint64:
    """It stays up to date, and belongs to the calling thread."""
    counter: c_uint64 = library.gpumem_sim_launches().contents
    return counter
