"""The pytest plugin's baseline for each test."""

import json

import pytest

from harness import (
    ROOT,
)
from suites import BASELINE, SIMULATE, UPDATE, Suite

SIZED = """
    extra = int(os.environ.get("EXTRA", 0))

    def test_spike():
        spike(1000 + extra)

    def test_leak():
        spike(900)
        allocate(5 + extra)

    def test_on_the_cpu():
        assert "BROKEN" not in os.environ
        if "MOVED" in os.environ:
            spike(1)

    @mark.gpumem_no_baseline
    def test_varies():
        spike(os.getpid())
"""


def failed(outcomes):
    return sorted(name for name, outcome in outcomes.items() if outcome != "PASSED")


def test_a_baseline_for_each_test(suite):
    file = suite.folder / "memory.json"
    suite.write(SIZED)
    suite.run(*SIMULATE, *UPDATE, "-n", 2, status=0)
    text = file.read_text()
    assert text == (ROOT / "test/data/gates-1/test-baseline.json").read_text()
    assert json.loads(text)["tests"] == {
        "test_it.py::test_leak": {"GPU:0 peak": 900, "leaked": 5},
        "test_it.py::test_on_the_cpu": {},
        "test_it.py::test_spike": {"GPU:0 peak": 1000, "leaked": 0},
    }
    suite.run(*SIMULATE, *BASELINE, status=0)
    assert failed(suite.run(*SIMULATE, *BASELINE, "-n", 2, EXTRA=1, status=1)) == ["leak", "spike"]
    assert "GPU:0 peak rose 1 B, from 1,000 bytes to 1,001 bytes" in suite.output
    assert failed(suite.run(*SIMULATE, *BASELINE, MOVED=1, status=1)) == ["on_the_cpu"]
    tolerant = [*SIMULATE, *BASELINE, "--gpumem-tolerance", "2%"]
    assert failed(suite.run(*tolerant, EXTRA=20, status=1)) == ["leak"]

    suite.run(*SIMULATE, *UPDATE, EXTRA=1, BROKEN=1, status=1)
    assert file.read_text() == text
    suite.run(*SIMULATE, *UPDATE, "-k", "spike", EXTRA=1, status=0)
    assert file.read_text() == text.replace("1000", "1001")


def test_a_baseline_outside_the_project_names_the_same_tests(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "pytest.ini").touch()
    suite, outside = Suite(project), ["--gpumem-baseline", "../memory.json"]
    suite.write(SIZED)
    suite.run(*SIMULATE, *outside, "--gpumem-update-baseline", status=0)
    assert failed(suite.run(*SIMULATE, *outside, EXTRA=1, status=1)) == ["leak", "spike"]
    suite.run(*SIMULATE, *outside, "--rootdir=..", status=4)


def test_tests_that_the_baseline_lacks_or_that_lack_its_device(suite):
    released = (ROOT / "test/data/gates-1/test-baseline.json").read_text()
    typed = released.replace("GPU:0 peak", "Cuda:0  PEAK").replace("1000", '"1 kb"')
    (suite.folder / "memory.json").write_bytes(typed.replace("\n", "\r\n").encode("utf-16"))
    suite.write("""
        def test_spike():
            spike(1000)

        def test_leak():
            spike(1, device=1)

        def test_new():
            spike(5)
    """)
    assert failed(suite.run(*SIMULATE, *BASELINE, status=1)) == ["leak"]
    assert "cannot judge: the baseline has GPU:0 peak" in suite.output
    assert "not in the baseline, so not compared: test_it.py::test_new" in suite.output


@pytest.mark.parametrize(
    ("edit", "options", "cause"),
    [
        (None, BASELINE, "make it with --gpumem-update-baseline"),
        (None, ["--gpumem-update-baseline"], "need --gpumem-baseline"),
        (None, ["--gpumem-simulate", "h9000"], "h9000"),
        (("true", "false"), BASELINE, "recorded on hardware"),
        (("leaked", "leeked"), UPDATE, "'test_it.py::test_leak': 'leeked': unknown key"),
        (("900", '"1,5 GiB"'), BASELINE, "'GPU:0 peak': '1,5 GiB' is not a size"),
        (("900", "900 900"), BASELINE, "line 5"),
    ],
)
def test_bad_input_is_a_usage_error(suite, edit, options, cause):
    if edit:
        released = (ROOT / "test/data/gates-1/test-baseline.json").read_text()
        (suite.folder / "memory.json").write_text(released.replace(*edit))
    suite.write(SIZED)
    assert suite.run(*SIMULATE, *options, status=4) == {}
    assert cause in suite.output
