"""`%%gpumem` in a real kernel, against PyTorch's own counters."""

import json

import pytest

from harness import MiB
from notebooks import Jupyter

SETUP = """import json, time, torch
from torch import cuda, nn
def make(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
def counters():
    print(json.dumps({
        "in use": [cuda.max_memory_allocated(), cuda.memory_allocated()],
        "reserved": [cuda.max_memory_reserved(), cuda.memory_reserved()],
    }))
    cuda.reset_peak_memory_stats()
"""
MEASURED = {
    "first": """weights = make(64)
scratch = torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
del scratch
cuda.empty_cache()""",
    # Its peak is below the kernel's, and it frees more than it leaves.
    "smaller": """a = torch.ones(8 << 20, device="cuda")
b = (a + a) * 2
del weights
b.shape""",
    "model": """model = nn.Sequential(nn.Linear(1024, 4096), nn.ReLU(), nn.Linear(4096, 1024))
model.cuda()
optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)""",
    "training": """for step in range(3):
    model(torch.ones(4096, 1024, device="cuda")).sum().backward()
    optimizer.step()
    optimizer.zero_grad()""",
    "out of memory": """hoard = []
while True:
    hoard.append(make(4096))""",
    "raises": """del hoard
kept = make(6)
1 / 0""",
    "refused": """cuda.empty_cache()
cuda.set_per_process_memory_fraction(0.1)
make(4096)""",
    "interrupted": """held = make(10)
print("interrupt me", flush=True)
while True:
    time.sleep(0.01)""",
}


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    jupyter = Jupyter(tmp_path_factory.mktemp("jupyter"))
    jupyter.install("--simulate", "t4")
    sources = {"setup": SETUP, "load": "%load_ext gpumem"}
    for name, source in MEASURED.items():
        sources |= {name: f"%%gpumem\n{source}", f"after {name}": "counters()"}
    return jupyter.run("gpumem-t4", sources)


# One test, since each worker of pytest-xdist would start a kernel of its own.
def test_a_notebook_with_pytorch(cells, browser, tmp_path):
    assert_the_figures_are_pytorchs(cells)
    assert_the_lines_are_the_cells(cells)
    assert_a_bad_ending_is_told(cells)
    assert_the_page_is_the_cells(cells, browser, tmp_path)


def assert_the_figures_are_pytorchs(cells):
    for figure in ["in use", "reserved"]:
        start = 0
        for name in MEASURED:
            peak, end = json.loads(cells[f"after {name}"].printed())[figure]
            assert cells[name].span(figure) == [start, peak, end], (name, figure)
            assert not cells[name].figures["unreliable"]
            start = end


def assert_the_lines_are_the_cells(cells):
    make = ("In [1]", 4, SETUP.splitlines()[3].strip())
    a = ("In [5]", 2, 'a = torch.ones(8 << 20, device="cuda")')
    b = ("In [5]", 3, "b = (a + a) * 2")
    assert cells["first"].lines("in use") == {make: 64 * MiB}
    smaller = cells["smaller"]
    assert smaller.lines("in use") == {a: 32 * MiB, b: 32 * MiB}
    assert smaller.lines("in use", "at_peak") == {make: 64 * MiB, a: 32 * MiB, b: 64 * MiB}
    assert smaller.lines("total") == {}
    # cuBLAS's handles are all that the kernel holds beside PyTorch's pool.
    outside = cells["training"].span("total")[2] - cells["training"].span("reserved")[2]
    assert sum(cells["training"].lines("total").values()) == outside > 0
    assert "from In [3]:2 weights = make(64)" in " ".join(smaller.shown().split())
    assert "In [5]:3 b = (a + a) * 2" in " ".join(smaller.shown().split())
    assert smaller.output("execute_result")["data"]["text/plain"] == ["torch.Size([8388608])"]
    for name in MEASURED:
        assert "ipykernel_" not in cells[name].shown().replace("ipykernel_launcher", "")


def assert_a_bad_ending_is_told(cells):
    endings = {"out of memory": "OutOfMemoryError", "raises": "ZeroDivisionError"}
    endings |= {"refused": "OutOfMemoryError", "interrupted": "KeyboardInterrupt"}
    for name in MEASURED:
        cell = cells[name]
        assert cell.figures["raised"] == endings.get(name)
        assert cell.status == ("error" if name in endings else "ok")
        # A failure belongs to its own cell alone.
        assert ("4 GiB" in " ".join(cell.figures["warnings"])) == (
            name in ("out of memory", "refused")
        )
    assert sum(cells["out of memory"].lines("in use").values()) == 3 * 4096 * MiB
    assert sum(cells["raises"].lines("in use").values()) == 6 * MiB
    assert sum(cells["interrupted"].lines("in use").values()) == 10 * MiB


def assert_the_page_is_the_cells(cells, browser, folder):
    def page_of(name):
        file = folder / f"{name}.html"
        file.write_text(cells[name].shown("text/html"))
        tab = browser.open(file, exact=False).tab
        return tab.frame_locator("iframe")

    verdict = page_of("smaller").get_by_role("heading", level=1).inner_text()
    assert "up to 160 MiB was in use" in verdict
    page = page_of("smaller")
    assert "b = (a + a) * 2" in page.get_by_role("table", name="Sites").inner_text()
    # The parameters were labelled in this cell, and allocated in an earlier one.
    assert "Linear" in page_of("training").get_by_role("table", name="Layers").inner_text()
    assert (
        "with 12 GiB, was make at In [1]:4" in page_of("out of memory").locator("body").inner_text()
    )
