"""Loads a tool and tells it of Views as Kokkos does, so that a test needs no build of Kokkos."""

import ctypes

from driver_api import allocate, free

HEADER = 128


class Space(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char * 64),)


def getenv(name):
    function = ctypes.CDLL(None).getenv
    function.restype = ctypes.c_char_p
    return function(name)


def call(name, *arguments):
    path = getenv(b"KOKKOS_TOOLS_LIBS") or getenv(b"KOKKOS_PROFILE_LIBRARY")
    if path and (function := getattr(ctypes.CDLL(path.decode()), f"kokkosp_{name}", None)):
        function(*arguments)


class View:
    def __init__(self, label, size):
        self.address = allocate(HEADER + size)
        self.data = self.address + HEADER
        self.words = Space(b"Cuda"), label.encode(), *map(ctypes.c_uint64, (self.address, size))
        call("allocate_data", *self.words)

    def free(self):
        call("deallocate_data", *self.words)
        free(self.address)
