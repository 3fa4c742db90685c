"""NVIDIA's own driver library and runtime. Without a GPU they work up to cuInit."""

import re
import sys
from pathlib import Path

import pytest

from gpu_count import count_real_gpus
from harness import (
    DEPS,
    REAL_DRIVER,
    SCRIPT,
    SHIM,
    execute,
    existing,
    exports,
    kinds,
    nvcc,
    output_of,
    profile,
)

SUGGESTIVE = re.compile(
    "Alloc|Free|Launch|Create|Destroy|Release|Retain|Reset$|Import|Open|Close|Trim|Upload|Reserve"
    "|[Mm]ap(?!ped|Encode|Replace|Filter|Level)|[Rr]egister|[Bb]ind|Attach|Detach|Load(?!ed|ing)"
    "|Unload|Instantiate|(Begin|End)\\w*[Cc]apture"
)

# Prints, for every name, version and flag, the symbol that each form of the resolver gives.
ASK_EVERYTHING = """
import ctypes as c, os, sys
driver, process = c.CDLL("libcuda.so.1"), c.CDLL(None)
class Place(c.Structure):
    _fields_ = [(name, c.c_char_p) for name in ("file", "base", "symbol", "address")]
for name in sys.argv[1:]:
    for version in [v for v in range(2000, 13021, 10) if v % 1000 < 100]:
        for flags in (0, 1, 2):
            for resolve in (driver.cuGetProcAddress, driver.cuGetProcAddress_v2):
                address, place = c.c_void_p(), Place(b"-", None, b"-")
                result = resolve(name.encode(), c.byref(address), version, c.c_uint64(flags), None)
                if address:
                    process.dladdr(address, c.byref(place))
                file = os.path.basename(place.file).decode()
                print(name, version, flags, result, file, (place.symbol or b"?").decode())
"""


def family(symbol):
    return symbol.partition("_")[0]


@pytest.fixture(scope="module")
def hooked():
    return {name for name in exports(SHIM) if name.startswith("cu")}


@pytest.fixture(scope="module")
def real():
    return {"LD_LIBRARY_PATH": f"{existing(REAL_DRIVER).parent}:{DEPS / 'cuda12/lib'}"}


def assert_same_answers(plain, profiled, hooked):
    """Each lookup ends at the same symbol name: in the shim if tracked, else where it did."""
    families = {family(name) for name in hooked}
    wrapped = set()
    assert len(plain.splitlines()) == len(profiled.splitlines())
    for before, after in zip(plain.splitlines(), profiled.splitlines()):
        *question, file, symbol = before.split()
        if family(symbol) in families:
            file = "libgpumem.so"
            wrapped.add(symbol)
        assert after.split() == [*question, file, symbol]
    return wrapped


@pytest.mark.parametrize("runtime", ["cuda13", "cuda12"])
def test_the_static_runtime_gets_the_wrapper_of_the_right_abi(
    tmp_path, capture, real, hooked, runtime
):
    archive = existing(DEPS / runtime / ("lib" if runtime == "cuda12" else "lib64"))
    link = ["-cudart", "none", "-cudadevrt", "none", archive / "libcudart_static.a", "-ldl"]
    program = nvcc(tmp_path, "lookups.cu", *link, "-Xlinker", "--wrap=dlsym")
    plain = execute(program, env=real)
    run = profile(capture, program, gpu=None, env=real)

    assert len(plain.stdout.splitlines()) > 400
    wrapped = assert_same_answers(plain.stdout, run.stdout, hooked)
    assert wrapped >= {
        "cuMemAlloc_v2",
        "cuMemFree_v2",
        "cuMemAllocAsync",
        "cuMemAllocAsync_ptsz",
        "cuLaunchKernel",
        "cuLaunchKernel_ptsz",
        "cuDevicePrimaryCtxReset",
        "cuDevicePrimaryCtxRelease",
        "cuGetProcAddress",
        "cuGetProcAddress_v2",
    }
    assert (run.status, run.stderr.splitlines()[0]) == (plain.returncode, plain.stderr.strip())


def test_every_answer_of_the_resolver_keeps_its_abi(capture, real, hooked):
    names = [*sorted({family(name) for name in hooked}), "cuEventRecord", "cuNoSuchCall"]
    command = [sys.executable, "-c", ASK_EVERYTHING, *names]
    plain = output_of(*command, env=real)
    profiled = profile(capture, *command, gpu=None, env=real).stdout
    assert len(assert_same_answers(plain, profiled, hooked)) > 0.9 * len(hooked)


def test_what_may_allocate_free_or_launch_is_hooked_or_listed(hooked):
    lines = Path(__file__).with_name("unhooked.txt").read_text().splitlines()
    listed = [line.split(maxsplit=1) for line in lines if not line.startswith("#")]
    api = {name for name in exports(REAL_DRIVER) if re.match("cu[A-Z]", name)}
    assert hooked <= api

    families = {family(name) for name in hooked}
    rest = {family(name) for name in api - hooked}
    assert rest & families == set(), "a version of a hooked function is not hooked"
    suggestive = {name for name in rest if SUGGESTIVE.search(re.sub("ipmap|emaphore", "", name))}
    for pattern, _reason in listed:
        matched = {name for name in rest if re.fullmatch(pattern, name)}
        assert matched, f"{pattern} matches nothing"
        suggestive -= matched
    assert suggestive == set()


def test_a_driver_without_a_gpu_is_no_confident_zero(capture, real):
    if count_real_gpus() > 0:
        pytest.skip("this machine has a GPU")
    run = profile(capture, SCRIPT, "init", gpu=None, env=real)
    assert run.stdout == output_of(SCRIPT, "init", env=real) == "cuInit 100\n"
    assert kinds(run.report) == ["driver_error"]
    assert "CUDA_ERROR_NO_DEVICE" in run.stderr
    assert "--simulate" in run.report["reasons"][0]
