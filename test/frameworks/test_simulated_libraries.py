"""The stand-in libraries against the headers that come with NVIDIA's."""

import re

import pytest

from harness import ROOT, SIM, exports, output_of

HEADERS = ["cublas_api.h", "cublasLt.h", "cudnn_*_v9.h", "nccl.h"]
HANDLES = re.compile(r"\b(cublasHandle_t|cublasLtHandle_t|cudnnHandle_t|ncclComm_t)\b")
# NVIDIA's own answer these without the handle, which may be null.
NVIDIAS = {"cublasGetVersion_v2", "ncclGetLastError"}


@pytest.fixture
def declared(torch_python):
    """Each function's parameters."""
    packages = output_of(torch_python, "-c", "import nvidia; print(*nvidia.__path__)").strip()
    root = ROOT / packages
    text = "".join(h.read_text() for name in HEADERS for h in root.glob(f"*/include/{name}"))
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.S)
    found = re.findall(r"\b((?:cublas|cudnn|nccl)[A-Z]\w+)\s*\(([^(){};]*)\)\s*;", text)
    assert len(found) > 700
    return {name: parameters.split(",") for name, parameters in found}


@pytest.mark.cuda12
def test_no_function_that_takes_a_handle_is_left_to_nvidias_library(declared):
    need_one = {name for name, parameters in declared.items() if HANDLES.search(str(parameters))}
    assert need_one - exports(SIM / "libgpumem-stand-ins.so") == NVIDIAS


def test_what_the_tables_write_to_is_a_result(declared, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "sim/generate")
    from headers import rows
    from library_exports import expand

    types = {"info": ["int*info"], "size": ["size_t*sizeInBytes"]}
    types["result:4"] = ["float*result", "int*result"]
    types["result:8"] = ["double*result", "cuComplex*result", "int64_t*result"]
    types["result:16"] = ["cuDoubleComplex*result"]
    checked = 0
    for table in (ROOT / "sim/libraries").glob("*.txt"):
        for rule, *patterns in (row for row in rows(table) if ":" in row[0]):
            kind, place, *size = rule.split(":")
            for name in (name for pattern in patterns for name in expand(pattern)):
                parameter = "".join(declared[table.stem + name][int(place)].split())
                assert parameter in types[":".join([kind, *size])], name
                checked += 1
    assert checked > 50
