"""The simulator's libraries alone, without the shim, against NVIDIA's own and under nvcc's code."""

from __future__ import annotations

import ctypes
import json
import re
from pathlib import Path
from typing import Any

import pytest

from harness import DEPS, REAL_DRIVER, SIM, MiB, existing, exports, nvcc, output_of

LIBRARIES = ["libcuda.so.1", "libcudart.so.12", "libcudart.so.13"]


def real_driver_api() -> set[str]:
    return {name for name in exports(REAL_DRIVER) if re.match("cu[A-Z]", name)}


def runtime_folder(major: int) -> Path:
    return existing(DEPS / f"cuda{major}" / ("lib" if major == 12 else "lib64"))


def shared_runtime(folder: Path, major: int) -> list[str]:
    options = ["-cudart", "shared", f"-L{runtime_folder(major)}"]
    if major == 12:
        # PyPI has CUDA 12's headers and runtime but not its nvcc, and crt/ must be nvcc's own.
        include = folder / "include"
        include.mkdir()
        for header in (DEPS / "cuda12/include").glob("*.h*"):
            (include / header.name).symlink_to(header)
        options += [f"-I{include}", "-cudadevrt", "none"]
    return options


def simulate(capture: Path, spec: str, *command: str | Path) -> tuple[str, list[dict[str, Any]]]:
    """What the command printed, and the record of each of its processes."""
    printed = output_of(
        "env",
        "-uCUDA_VISIBLE_DEVICES",
        f"GPUMEM_SIMULATE={spec}",
        f"GPUMEM_OUTPUT={capture}",
        f"LD_LIBRARY_PATH={SIM}",
        "LD_PRELOAD=" + ":".join(existing(SIM / name).name for name in LIBRARIES),
        *command,
    )
    return printed, [json.loads(path.read_text()) for path in capture.glob("*")]


class Resolver:
    """A driver's cuGetProcAddress_v2, answering with the name of the symbol that it chose."""

    def __init__(self, path: Path, symbols: set[str]) -> None:
        self.library = ctypes.CDLL(str(path))
        self.names = {ctypes.cast(self.library[s], ctypes.c_void_p).value: s for s in symbols}

    def __call__(self, name: str, version: int, flags: int) -> tuple[int, str | None, int]:
        address, status = ctypes.c_void_p(), ctypes.c_int(-1)
        result = self.library.cuGetProcAddress_v2(
            name.encode(),
            ctypes.byref(address),
            version,
            ctypes.c_uint64(flags),
            ctypes.byref(status),
        )
        return result, self.names[address.value] if address.value else None, status.value


@pytest.mark.parametrize("major", [12, 13])
def test_a_stand_in_exports_what_the_real_runtime_does(major: int) -> None:
    name = f"libcudart.so.{major}"
    ours = exports(SIM / name)
    assert exports(runtime_folder(major) / name) - ours == set()
    assert {s for s in ours if not re.fullmatch(rf"(__)?cuda[A-Z]\w+@@{name}", s)} <= {name}


def test_the_driver_exports_the_real_api_and_nothing_else() -> None:
    ours = exports(SIM / "libcuda.so.1")
    assert real_driver_api() - ours == set()
    names = "answer assume cards check distrust_uploads launches move note range read_back"
    private = {f"gpumem_sim_{name}" for name in names.split()}
    assert {name for name in ours if not re.match("cu[A-Z]", name)} == private


def test_the_resolver_chooses_as_the_real_one_does() -> None:
    symbols = real_driver_api()
    real = Resolver(REAL_DRIVER, symbols)
    ours = Resolver(existing(SIM / "libcuda.so.1"), symbols)
    assert len(ours.names) == len(symbols), "two exports share an address"
    # With newer headers than that driver, the two may disagree on when its last names appeared.
    headers = (DEPS / "cuda13/include/cuda.h").read_text(errors="replace")
    newest = 13020 if "define CUDA_VERSION 13000" in headers else 13000
    versions = [v for v in range(1000, newest + 1, 10) if v % 1000 < 100]
    names = {re.sub(r"(_v\d)?(_pt..)?$", "", symbol) for symbol in symbols}
    for name in sorted(names | {"", "cuNoSuchCall", "cuMemAlloc_v2"}):
        for flags in (0, 1, 2):
            expected = {version: real(name, version, flags) for version in versions}
            assert {v: ours(name, v, flags) for v in versions} == expected, (name, flags)


def test_a_process_that_never_uses_cuda_leaves_nothing(tmp_path: Path) -> None:
    printed, _ = simulate(tmp_path / "capture", "h100", "sh", "-c", "echo hello | cat")
    assert printed == "hello\n"
    assert not (tmp_path / "capture").exists()


@pytest.mark.parametrize(("major", "stream"), [(13, "legacy"), (13, "per-thread"), (12, "legacy")])
def test_a_tour_of_the_runtime_adds_up(tmp_path: Path, major: int, stream: str) -> None:
    options = [*shared_runtime(tmp_path, major), "--default-stream", stream]
    options += [f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in (75, 100, 80)]
    program = nvcc(tmp_path, "sim/runtime_tour.cu", *options)
    printed, [record] = simulate(tmp_path / "capture", "h100x2", program)
    assert printed == f"CUDA {major}\n"
    assert record["unimplemented"] == []
    books = record["books"]
    fields = ["current", "peak", "allocations", "frees", "failed_allocations", "launches"]
    assert [[device[field] for field in fields] for device in books["devices"]] == [
        # The early 1000 bytes, a pitched box, an array, and a graph's 16 MiB three times.
        [0, 16 * MiB + 1000, 6, 6, 1, 4],
        # 7 MiB taken by the reset, then 2 MiB never freed.
        [2 * MiB, 7 * MiB, 2, 1, 0, 1],
    ]
    assert books["managed"] == {"current": 0, "peak": 3000}
    assert books["pinned"] == {"current": 0, "peak": 5000}


def test_thrust_scans_without_an_unimplemented_call(tmp_path: Path) -> None:
    program = nvcc(tmp_path, "sim/thrust_scan.cu", *shared_runtime(tmp_path, 13))
    _, [record] = simulate(tmp_path / "capture", "a100", program)
    [device] = record["books"]["devices"]
    assert record["unimplemented"] == []
    assert 4 * MiB < device["peak"] < 5 * MiB  # the values, and the scan's scratch space
    assert device["current"] == 0
    assert device["launches"] > 1


def test_an_unimplemented_runtime_call_fails_and_is_named(tmp_path: Path) -> None:
    program = nvcc(tmp_path, "sim/one_allocation.cu", *shared_runtime(tmp_path, 13))
    printed, [record] = simulate(tmp_path / "capture", "t4", program)
    assert printed.split() == ["cudaSuccess", "cudaErrorNotSupported"]
    assert record["unimplemented"] == ["cudaGraphDebugDotPrint"]


def test_without_the_guard_a_static_runtime_fails_and_is_named(tmp_path: Path) -> None:
    program = nvcc(tmp_path, "sim/one_allocation.cu")
    printed, [record] = simulate(tmp_path / "capture", "t4", program)
    assert printed.startswith("cudaError")
    assert record["private_table_callers"] == [str(program.resolve())]
    assert record["unimplemented"] == []
