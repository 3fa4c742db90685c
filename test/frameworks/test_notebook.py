"""`gpumem kernel`, and the magic in a real kernel that calls the driver itself."""

import json
import re
import shlex
import sys

import pytest

from harness import (
    GPUMEM,
    ROOT,
    SCRIPT,
    MiB,
    assert_refused,
    execute,
    existing,
    output_of,
    profile,
    wait_until,
)
from notebooks import PYTHON, Jupyter

SETUP = """import asyncio, ctypes as c, gpumem, os
driver, context = c.CDLL("libcuda.so.1"), c.c_void_p()
driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(c.byref(context), 0)
def allocate(mib):
    address = c.c_void_p()
    driver.cuCtxSetCurrent(context)
    assert driver.cuMemAlloc_v2(c.byref(address), c.c_size_t(mib << 20)) == 0
    return address
def churn(rounds):
    for _ in range(rounds): driver.cuMemFree_v2(allocate(1))
"""
MARKUP = "</iframe><script>alert(1)</script>\"'&amp;"


@pytest.fixture
def jupyter(tmp_path):
    return Jupyter(tmp_path)


def left(cell):
    return sum(cell.lines("total").values()) // MiB


def test_a_cell_runs_as_it_would_without_the_magic(jupyter, browser, tmp_path):
    jupyter.install("--simulate", "t4")
    cells = jupyter.run(
        "gpumem-t4",
        {
            "load": "%load_ext gpumem",
            "no cuda": "%%gpumem\nx = 1",
            "setup": SETUP + "old = allocate(100)",
            "await": "%%gpumem --no-page\nawait asyncio.sleep(0)\nallocate(1)\n6 * 7",
            "traceback": "%%gpumem --no-page\nx = 1\nraise ValueError",
            "thread": "%%gpumem\nawait asyncio.to_thread(allocate, 2)",
            "child": f"%%gpumem\n!{SCRIPT} device 0 alloc {7 * MiB}",
            "keep": "%%gpumem\ngpumem.keep(allocate(3)); allocate(4); driver.cuMemFree_v2(old)",
            "outside": "%%gpumem\n%%capture\nallocate(5)",
            "inside": "%%time\n%%gpumem\nallocate(6)",
            "plain": "allocate(1);",
            "misspelt": "%%gpumem --nopage\nprint('ran')",
            "no folder": "%%gpumem --html absent/page.html\nprint('ran')",
            "saved": "%%gpumem --no-page --html 'a page.html'\nos.chdir('/'); allocate(7)",
            "script": "get_ipython().run_cell_magic('gpumem', '', 'allocate(8);')",
            "reload": "%reload_ext gpumem",
            "markup": f"%%gpumem\ndriver.cuMemAlloc_v2(c.byref(old), 1 << 30)  # {MARKUP}",
            "unload": "%unload_ext gpumem",
            "gone": "%%gpumem\npass",
        },
    )
    assert cells["load"].outputs == []
    assert cells["no cuda"].shown().splitlines()[1:] == ["No GPU memory was seen during this cell."]
    assert cells["await"].output("execute_result")["data"]["text/plain"] == ["42"]
    assert cells["await"].span("total") == [100 * MiB, 101 * MiB, 101 * MiB]
    assert "iframe" not in cells["await"].shown("text/html")
    traceback = re.sub(r"\x1b\[.*?m", "", "".join(cells["traceback"].output("error")["traceback"]))
    assert "In[5], line 3" in traceback and "_notebook" not in traceback
    assert "It left nothing behind." in cells["traceback"].shown()
    assert cells["child"].span("total") == [103 * MiB, 110 * MiB, 103 * MiB]
    assert cells["keep"].span("total") == [103 * MiB, 110 * MiB, 10 * MiB]
    lefts = {"thread": 2, "child": 0, "keep": 4, "outside": 5, "inside": 6, "saved": 7}
    lefts["script"] = 8
    assert {name: left(cells[name]) for name in lefts} == lefts
    assert re.search(r"from In \[9\]:2 ", cells["outside"].shown())
    assert "In [10]" not in cells["outside"].shown()
    assert cells["plain"].outputs == []
    for name, cause in {"misspelt": "--nopage", "no folder": "absent", "gone": "not found"}.items():
        assert cause in cells[name].printed("stderr") and cells[name].printed() == ""
        assert cells[name].status == "error" and not cells[name].is_measured
    assert "peaked at 29 MiB" in browser.open(tmp_path / "a page.html").verdict()

    (tmp_path / "output.html").write_text(cells["markup"].shown("text/html"))
    tab = browser.open(tmp_path / "output.html", exact=False).tab
    assert MARKUP[:30] in tab.locator(".gpumem").inner_text()
    assert "1 GiB" in tab.frame_locator("iframe").get_by_role("heading", level=1).inner_text()
    # The kernel has ended, and so its capture goes.
    wait_until(lambda: not list(tmp_path.glob("tmp/gpumem*")))


def test_a_kernel_whose_events_were_dropped_says_no_more_than_it_knows(jupyter):
    jupyter.install("--simulate", "t4", "--max-capture", "1MiB", "--stacks", "python")
    cells = jupyter.run(
        "gpumem-t4",
        {
            "setup": SETUP + "%load_ext gpumem\nold = allocate(100)\nolder = allocate(20)",
            "long": "%%gpumem\ndriver.cuMemFree_v2(allocate(500)); allocate(2); churn(70_000)",
            "later": "%%gpumem\nallocate(3); driver.cuMemFree_v2(old); allocate(4)",
        },
    )
    assert cells["long"].span("total") == [None, None, 122 * MiB]
    assert cells["long"].level("total")["left"] is None
    assert "at least 123 MiB" in cells["long"].shown() and "--max-capture" in cells["long"].shown()
    assert cells["later"].span("total") == [122 * MiB, 125 * MiB, 29 * MiB]
    assert left(cells["later"]) == 7 and cells["later"].figures["warnings"] == []


def test_a_kernel_without_gpumem_is_told_a_command_that_installs_one(jupyter):
    sources = {"load": "%load_ext gpumem", "cell": "%%gpumem\nprint('ran')"}
    cells = jupyter.run("python3", sources, PYTHONPATH=ROOT / "python")
    assert cells["cell"].printed() == "ran\n" and not cells["cell"].is_measured
    assert cells["cell"].printed("stderr") == cells["load"].printed("stderr")
    [command] = re.findall(r"!(.*)", cells["load"].printed("stderr"))
    output_of(*shlex.split(command), env=jupyter.env)
    listed = output_of(
        PYTHON, "-m", "jupyter_client.kernelspecapp", "list", "--json", env=jupyter.env
    )
    spec = json.loads(listed)["kernelspecs"]["gpumem"]["spec"]
    assert spec["argv"][0] == str(GPUMEM) and str(PYTHON) in spec["argv"]


def test_a_kernel_that_could_not_work_is_not_installed(tmp_path):
    theirs = tmp_path / "share/jupyter/kernels/python3/kernel.json"
    theirs.parent.mkdir(parents=True)
    theirs.write_text('{"argv": ["python"]}')
    python = ["--python", existing(PYTHON)]
    for options, cause in [
        (["--python", tmp_path / "absent"], "--python"),
        (["--python", "/bin/true"], "is not Python 3"),
        (["--python", sys.executable], "-m pip install ipykernel"),
        ([*python, "--simulate", "h1000"], "h100"),
        ([*python, "--limit", "much"], "--limit"),
        ([*python, "--values", "worst"], "--simulate"),
        ([*python, "--name", "../up"], "--name"),
        ([*python, "--name", "python3"], "is another kernel"),
        ([*python, "h100"], "h100 is not an option"),
    ]:
        assert_refused(execute(GPUMEM, "kernel", "--prefix", tmp_path, *options), 2, cause)
    assert list(theirs.parents[1].iterdir()) == [theirs.parent]
    assert theirs.read_text() == '{"argv": ["python"]}'


def test_a_kernel_finds_its_profile_from_any_folder(tmp_path):
    (tmp_path / "mine").write_text("like: t4\n")
    output_of(
        *[GPUMEM, "kernel", "--python", existing(PYTHON), "--simulate", "minex2", "--prefix", "."],
        cwd=tmp_path,
    )
    spec = json.loads((tmp_path / "share/jupyter/kernels/gpumem-minex2/kernel.json").read_text())
    assert f"{tmp_path}/minex2" in spec["argv"]


def test_in_a_terminal_a_stack_ends_at_its_cell(capture, tmp_path):
    (tmp_path / "start.py").write_text(
        "from IPython.terminal.interactiveshell import TerminalInteractiveShell as Shell\n"
        f"for cell in {[SETUP + '%load_ext gpumem', '%%gpumem' + chr(10) + 'x = allocate(3)']}:\n"
        "    Shell.instance().run_cell(cell, store_history=True)\n"
    )
    env = {"HOME": tmp_path, "PYTHONPATH": ROOT / "python"}
    lines = profile(capture, existing(PYTHON), tmp_path / "start.py", env=env).stdout.splitlines()
    assert lines[-3] == "Left behind in GPU:0: 3 MiB"
    assert lines[-1].split() == ["from", "In", "[2]:2", "x", "=", "allocate(3)"]
