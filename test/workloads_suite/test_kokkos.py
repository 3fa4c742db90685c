"""An application from PyPI that has Kokkos for CUDA linked in, and is stripped."""

import re

import pytest
from look_alikes import build_library
from planted_pools import line_in, python_of

from harness import assert_matches_books, profile

# As it starts, Kokkos has a kernel tell it the card's architecture. The simulator gives an answer
# to a line of Python only under ctypes.
JOB = """import ctypes; ctypes.pythonapi.PyImport_ImportModule(b"peclet.pnm")
import numpy, peclet.pnm
peclet.pnm.extract_pores(numpy.ones((401, 400, 400), "float32"), (0, 0, 0), (1, 1, 1))
peclet.pnm.extract_pores(numpy.ones((8, 8, 8), "float32"), (0, 0, 0), (1, 1, 1))
"""
ARCHITECTURE = ["--read-back", "pores.py:1=int:900"]


@pytest.fixture
def job(tmp_path):
    (tmp_path / "pores.py").write_text(JOB)
    command = [python_of("kokkos"), tmp_path / "pores.py"]
    return lambda name, **env: profile(tmp_path / name, *command, options=ARCHITECTURE, env=env)


def test_in_use_is_what_a_users_tool_counts_and_is_the_same_without_one(job, tmp_path):
    tool = build_library(tmp_path / "libtool.so", "kokkos_tool.c")
    with_tool = job("with", KOKKOS_TOOLS_LIBS=tool)
    [theirs] = re.findall(r"the tool's peak: (\d+)", with_tool.stderr)
    for run in (with_tool, job("without")):
        pool = run.sound()["devices"][0]["in_use"]
        assert_matches_books(run)
        assert (pool["source"], pool["peak"]) == ("kokkos", int(theirs))
        largest = pool["at_peak"][0]
        assert (line_in(largest, "pores.py"), largest["bytes"]) == (3, 401 * 400 * 400 * 4)
        assert largest["scope"] == "sdf"


def test_the_program_prints_the_same_and_leaks_the_same_as_with_no_tool(job):
    plain = job("plain", KOKKOS_TOOLS_LIBS="")
    run = job("seen")
    [before], [after] = plain.sound()["devices"], run.sound()["devices"]
    assert (before["in_use"], run.stdout) == (None, plain.stdout)
    for figure in ("peak", "allocations", "launches", "leaks"):
        assert before[figure] == after[figure]
