"""Python frames in stacks, and how a report leads with the program's own."""

import sys

import pytest

from gating import check, message
from harness import GPUMEM, PYTHON_PATH, SOURCES, functions, output_of, profile, report_of, text_of
from interpreters import PROGRAM, assert_stacks_are_the_interpreters, python_frames


@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"])
@pytest.mark.parametrize("stacks", ["all", "python"])
def test_stacks_equal_the_interpreters_own(capture, python, stacks):
    sites = assert_stacks_are_the_interpreters(capture, python, stacks)
    assert {len(s["stack"]) > len(python_frames(s)) for s in sites.values()} == {stacks == "all"}


def test_native_stacks_alone(capture):
    report = profile(capture, sys.executable, PROGRAM, options=["--stacks", "native"]).sound()
    assert not [site for site in report["devices"][0]["leaks"] if python_frames(site)]


def test_native_frames_lie_between_the_python_ones(record, tmp_path):
    (tmp_path / "bridge.c").write_text("int bridge(int (*back)(void)) { return back() + 1; }")
    output_of("gcc", "-g", "-shared", "-fPIC", "bridge.c", "-o", "bridge.so", cwd=tmp_path)
    (tmp_path / "user.py").write_text(
        "import ctypes, driver_api\n"
        "def inner():\n    return driver_api.allocate(5) * 0\n"
        "def outer():\n"
        "    ctypes.CDLL('./bridge.so').bridge(ctypes.CFUNCTYPE(ctypes.c_int)(inner))\n"
        "outer()\n"
    )
    capture = record(sys.executable, "user.py", env=PYTHON_PATH, cwd=tmp_path)
    [site] = report_of(capture)["devices"][0]["leaks"]
    names = ["allocate", "inner", "bridge", "outer", "<module>"]
    assert [name for name in functions(site) if name in names or "PyEval" in name] == names


def test_reports_lead_with_the_programs_frames_and_fold_a_packages(record, tmp_path):
    (packages := tmp_path / "site-packages").mkdir()
    (packages / "driver_api.py").symlink_to(SOURCES / "driver_api.py")
    (packages / "framework.py").write_text(
        "from driver_api import *\ndef layer(size):\n    allocate(size)\n    allocate(size)\n"
    )

    def run(size, above=""):
        source = f"{above}import framework\ndef train():\n    framework.layer({size})\ntrain()\n"
        (tmp_path / "train.py").write_text(source)
        return record(sys.executable, tmp_path / "train.py", env={"PYTHONPATH": packages})

    capture, baseline = run(100), ["--baseline", tmp_path / "baseline.json"]
    assert len(report_of(capture)["devices"][0]["leaks"]) == 2
    rows = [" ".join(line.split()) for line in text_of(capture).splitlines()]
    first = rows.index("200 B 100% 2 blocks train at train.py:3, via allocate")
    assert rows[first + 1] == "from <module> at train.py:4"

    output_of(GPUMEM, "check", capture, *baseline, "--update-baseline")
    assert "train at train.py < <module> at train.py, via allocate" in baseline[1].read_text()
    (tmp_path / "budget.yaml").write_text("ignore_leaks: layer")
    verdict = check(run(101, "\n"), *baseline, "--budget", tmp_path / "budget.yaml", status=1)
    assert message(verdict).endswith("train at train.py:4 (via allocate) went from 200 to 202 B")


def test_threads_that_allocate_while_the_interpreter_ends_do_no_harm(record):
    code = (
        "import threading, time, driver_api\n"
        "def churn():\n    while True:\n        driver_api.spike(5)\n"
        "for _ in range(4):\n    threading.Thread(target=churn, daemon=True).start()\n"
        "time.sleep(0.05)"
    )
    for _ in range(5):
        assert report_of(record(sys.executable, "-c", code, env=PYTHON_PATH))["exit"]["code"] == 0


def test_a_read_back_after_a_launch_is_a_caveat_with_its_line(record, tmp_path):
    (tmp_path / "user.py").write_text(
        "from driver_api import *\n"
        "block, host, size = ctypes.c_uint64(allocate(8)), ctypes.c_uint64(), ctypes.c_size_t(8)\n"
        "driver().cuMemcpyDtoH_v2(ctypes.byref(host), block, size)\n"
        "launch()\n"
        "driver().cuMemcpyDtoH_v2(ctypes.byref(host), block, size)\n"
        "driver().cuMemcpy(block, ctypes.byref(host), size)\n"
        "driver().cuMemcpy(block, block, size)\n"
        "for _ in range(3): driver().cuMemcpy(ctypes.byref(host), block, size)\n"
    )
    capture = record(sys.executable, tmp_path / "user.py", env=PYTHON_PATH)
    caveats = report_of(capture)["simulated"]["caveats"]
    assert [c.partition(" read values back from")[0] for c in caveats if "user.py" in c] == [
        *["<module> at user.py:5", "<module> at user.py:8"]
    ]
