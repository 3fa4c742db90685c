"""The HTML report in Chromium: what it says, and that its numbers are the JSON report's."""

import json
import shutil

import pytest

from gating import SOLVER, WORKSPACE, labelled_net, steps
from harness import GPUMEM, ROOT, SCRIPT, MiB, assert_refused, execute, profile, report_of, sizes
from pages import number

HOSTILE = "</script><img src=x onerror=alert(1)>"
TYPES = ["parameters", "activations", "working", "cached"]


def test_run_writes_a_page_that_opens_with_the_verdict(browser, capture, tmp_path):
    file = tmp_path / "report.html"
    report = profile(capture, SOLVER, 3072 * MiB, options=["--html", file]).report
    page = browser.open(file, exact=False)
    [device] = report["devices"]
    assert page.verdict().startswith("GPU:0 peaked at ")
    assert page.verdict().endswith(f"the largest part, 3 GiB, from {WORKSPACE}.")
    assert page.marks() == ["SIMULATED: this ran on a simulated h100, not on a GPU."]
    page.tab.get_by_label("Exact bytes").check()
    share = 100 * device["peak"] / device["capacity"]
    assert f"peak {device['peak']:,} B, {share:.1f}% of {device['capacity']:,} B" in page.top()
    assert page.moment() == f"{device['peak']:,} B held on GPU:0 at the peak"
    sites = [(site["bytes"], site["count"]) for site in device["at_peak"]]
    assert page.rows("Sites", "bytes", "blocks") == sites
    assert page.boxes()[0] == ("all", device["peak"])
    assert (WORKSPACE, 3072 * MiB) in page.boxes()


@pytest.mark.parametrize("size", [1023, 1024, 1152, 10 * 1024 + 256, MiB - 1, 3 * MiB + 1])
def test_a_rounded_size_reads_as_in_the_text_report(browser, record, size):
    page = browser.report(record.script("alloc", size), exact=False)
    rounded = page.verdict().removeprefix("GPU:0 peaked at ").partition(" (")[0]
    assert page.moment() == f"{rounded} held on GPU:0 at the peak"


def test_the_tables_are_the_json_reports(browser, record):
    capture = labelled_net(record, 10)
    report, page = report_of(capture), browser.report(capture)
    layers = [tuple(layer[name] for name in ["name", *TYPES]) for layer in report["layers"]]
    assert ("step/second", 1000, 1000, 3000, 70) in layers
    assert sorted(page.rows("Layers", "layer", *TYPES)) == sorted(layers)
    columns = ["calls", "peak", "net"]
    scopes = [tuple(scope[name] for name in ["name", *columns]) for scope in report["scopes"]]
    assert sorted(page.rows("Scopes", "scope", *columns)) == sorted(scopes)
    [device] = report["devices"]
    assert page.rows("Leaks", "bytes", "blocks") == [(1000, 1), (1000, 1)]
    assert page.rows("Processes", "peak", "at the end", "allocations") == [
        (device["peak"], device["current"], device["allocations"])
    ]
    page.choose("Moment", "exit")
    assert page.moment() == "2,000 B never freed on GPU:0"


def test_a_table_sorts_by_any_column_either_way(browser, record):
    launches = {"k10": 2, "k9": 11, "k100": 3}
    words = [word for name, count in launches.items() for word in ["launch", name] * count]
    page = browser.report(record.script(*words))

    def order():
        return [name for (name,) in page.rows("Kernels", "kernel")]

    assert page.rows("Kernels", "kernel", "launches") == [("k9", 11), ("k100", 3), ("k10", 2)]
    page.sort("Kernels", "launches")
    assert order() == ["k10", "k100", "k9"]
    page.sort("Kernels", "kernel")
    assert order() == ["k9", "k10", "k100"]
    page.tab.keyboard.press("Enter")
    assert order() == ["k100", "k10", "k9"]
    assert page.table("Kernels").locator("[aria-sort=descending]").inner_text() == "kernel"


def test_a_search_marks_frames_and_sums_their_sites(browser, record):
    page = browser.report(record(SOLVER, 256 * MiB))
    whole = len(page.rows("Sites", "site"))
    page.tab.get_by_label("Search").fill("MAKE_work")
    found = page.tab.get_by_role("status", name="Found")
    assert number(found.inner_text()) == 256 * MiB
    assert page.rows("Sites", "site") == [(WORKSPACE,)]
    assert page.flame().locator(".match").all_text_contents() == [f"{256 * MiB:,} B {WORKSPACE}"]
    page.tab.get_by_label("Search").fill("(no such [name")
    assert found.inner_text() == "Nothing found"
    page.tab.get_by_label("Search").fill("")
    assert len(page.rows("Sites", "site")) == whole > 1


def test_the_switch_shows_the_frames_that_are_not_the_programs(browser, record):
    capture = labelled_net(record, 10)
    page = browser.report(capture)
    stack = report_of(capture)["devices"][0]["at_peak"][0]["stack"]
    names = [name for name, _ in page.boxes()]
    assert names[1].startswith("<module> at labelled_net.py:")
    assert not [name for name in names if "ffi" in name]
    page.tab.get_by_label("Hide framework frames").uncheck()
    deepest = page.boxes()[1 : len(stack) + 1]
    assert [size for _, size in deepest][-1] == 50_000
    assert [name for name, _ in deepest if "ffi" in name]
    assert [name for name, _ in deepest if "labelled_net.py" in name]


def test_the_flame_graph_widens_a_box_by_pointer_or_keyboard(browser, record):
    page = browser.report(record(SOLVER, 256 * MiB))
    everything = page.boxes()
    page.flame().get_by_role("button", name=WORKSPACE).click()
    assert page.boxes()[1:] == everything[-3:]
    assert page.boxes()[-1] == (WORKSPACE, 256 * MiB)
    page.tab.keyboard.press("Escape")
    assert page.boxes() == everything
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.tab.keyboard.press(key)
    assert page.boxes()[0] == everything[0]
    assert page.boxes()[1] in everything[2:]


def test_running_out_is_the_verdict_and_the_first_moment(browser, record):
    words = ["alloc", 900 * MiB, "free", "alloc", 700 * MiB, "try", 600 * MiB, "exit", 1]
    capture = record.script(*words, options=["--limit", "1GiB"])
    page = browser.report(capture)
    assert page.verdict().startswith("OUT OF MEMORY: the program asked for 600 MiB on GPU:0")
    assert "the largest holder, with 700 MiB, was allocate at support.h" in page.verdict()
    assert "That is 276 MiB more than was left." in page.top()
    [failure] = report_of(capture)["out_of_memory"]
    assert page.moment() == f"{700 * MiB:,} B held on GPU:0 at the failure"
    assert [size for (size,) in page.rows("Sites", "bytes")] == sizes(failure["holders"])
    page.choose("Moment", "peak")
    assert number(page.moment()) == 900 * MiB


@pytest.mark.parametrize(
    ("words", "heading"),
    [
        (["try", 1 << 40, "hand_out", 40], "900 B reserved on GPU:0 at the failure"),
        (["hand_out", 40, "try", 1 << 40, "churn", 200_000], "40 B in use on GPU:0 at the failure"),
    ],
)
def test_the_page_opens_on_the_holders_that_the_verdict_names(browser, record, words, heading):
    capture = record.script("alloc", 900, *words, "exit", 1, options=["--max-capture", "1MiB"])
    page = browser.report(capture)
    page.choose("Moment", "failure")
    assert page.moment() == heading


def test_what_is_left_at_exit_is_called_a_leak_only_if_it_is_one(browser, record):
    page = browser.report(record.script("alloc", 900, "hand_out", 40, "kill", 9))
    page.choose("Moment", "exit")
    assert page.moment() == "40 B last seen in use on GPU:0"
    page = browser.report(record.script("alloc", 900, "hand_out", 40))
    page.choose("Moment", "exit")
    assert page.moment() == "40 B never given back to the pool on GPU:0"
    page.choose("Show", "reserved")
    assert page.moment() == "0 B never freed on GPU:0"


def test_growth_and_leaks_are_findings(browser, record):
    words = [word for _ in range(8) for word in ("push", "step", "alloc", MiB, "pop")]
    top = browser.report(record.script(*words)).top()
    assert "GPU:0 grows by 1 MiB a step, all of it from allocate at support.h" in top
    assert "8 MiB of GPU:0 was never freed" in top


def test_an_empty_run_says_so_and_is_marked(browser, record):
    page = browser.report(record("true", gpu=None))
    assert page.verdict() == "No use of GPU memory was seen."
    assert page.marks() == ["UNRELIABLE: these figures may be wrong."]
    assert "no CUDA use was seen" in page.top()


def test_the_marks_stay_in_sight_on_a_narrow_window(browser, record):
    capture = record.script(*steps(MiB, 2 * MiB), "launch", "k" * 300)
    next(capture.glob("*.log")).unlink()
    page = browser.report(capture)
    page.tab.set_viewport_size({"width": 360, "height": 500})
    assert page.tab.evaluate("scrollTo(0, 10000), scrollY") > 300
    assert [mark.partition(":")[0] for mark in page.marks()] == ["UNRELIABLE", "SIMULATED"]
    for mark in page.tab.get_by_role("note").all():
        assert 0 <= mark.bounding_box()["y"] < 100
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_it_is_dark_when_the_system_is_or_the_reader_asks(browser, record):
    page = browser.report(record.script("alloc", 5))

    def lightness():
        colour = page.tab.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(json.loads(colour.replace("rgb(", "[").replace(")", "]"))) / 3

    assert lightness() > 200
    page.tab.emulate_media(color_scheme="dark")
    page.tab.locator("html[data-theme=dark]").wait_for()
    assert lightness() < 50
    page.tab.get_by_label("Dark").uncheck()
    assert lightness() > 200


@pytest.mark.parametrize("name", [HOSTILE, "<!--<script>", "@DATA@ &lt; \\u003c \"'"])
def test_names_stay_text(browser, record, tmp_path, name):
    program = tmp_path / f"{name}.py"
    program.parent.mkdir(exist_ok=True)
    program.write_text("from driver_api import allocate\nallocate(9)\n")
    python = f'PYTHONPATH={ROOT}/test/programs python3 "$1"'
    line = f'{SCRIPT} device 0 push "$0" alloc 5 launch "$0" sleep 1 pop; {python}'
    capture = record("sh", "-c", line, name, program)
    for page in browser.report(capture), browser.write("diff", record.script(), capture):
        page.flame().get_by_role("button", name="<module>").hover()
        assert str(program) in page.holders.inner_text()
        assert (name,) in page.rows("Scopes", "scope")
        assert page.tab.locator("img").count() == 0
        assert page.tab.locator("script").count() == 2
    assert browser.report(capture).rows("Kernels", "kernel") == [(name,)]


def test_what_would_reorder_or_hide_text_is_escaped(browser, record):
    page = browser.report(record.script("launch", b"a\xe2\x80\xaeb\x1b\xff"))
    assert page.rows("Kernels", "kernel") == [("a\\u202eb\\x1b\\xff",)]


@pytest.mark.parametrize("kept", sorted(ROOT.glob("test/data/format-*")), ids=lambda p: p.name)
def test_every_format_gives_a_page(browser, tmp_path, kept):
    capture = shutil.copytree(kept, tmp_path / "capture")
    page = browser.report(capture)
    for device in json.loads((kept / "report.json").read_text())["devices"]:
        card = page.tab.get_by_role("group", name=f"Peak of {device['device']}")
        assert f"peak {device['peak']:,} B" in card.inner_text()


def test_a_saved_report_has_no_page(record):
    result = execute(GPUMEM, "report", record.script() / "report.json", "--format", "html")
    assert_refused(result, 2, "report.json is a file", "needs the events")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--html", "no/such/page.html"], "No such file"),
        (["--html", "a", "--json", "./a"], "named twice"),
        (["--html", "-", "--json", "-"], "both write"),
        (["--html", "a", "--log-placement=a"], "named twice"),
        (["--html", "a", "--baseline", "a", "--update-baseline"], "named twice"),
        (["--html", "c/report.json", "-o", "c"], "named twice"),
    ],
)
def test_a_page_that_cannot_be_written_is_refused_before_the_run(tmp_path, options, cause):
    assert_refused(execute(GPUMEM, "run", *options, "touch", "ran", cwd=tmp_path), 125, cause)
    assert list(tmp_path.iterdir()) == []
