import shutil

import pytest

pytest.register_assert_rewrite("dumped_snapshots")
pytest.register_assert_rewrite(
    "advising", "gating", "generation", "harness", "interpreters", "pages", "suites", "workloads"
)

from gating import Recorder  # noqa: E402
from gpu_count import count_real_gpus  # noqa: E402
from harness import HARDWARE, Gpu  # noqa: E402
from inheritance import start_afresh  # noqa: E402
from pages import Browser  # noqa: E402
from suites import Suite  # noqa: E402

pytest_plugins = ["skips"]


def pytest_configure():
    start_afresh()


def pytest_addoption(parser):
    parser.addoption("--jobs", type=int, default=60, help="how many jobs test_planted.py builds")


@pytest.fixture
def capture(tmp_path):
    return tmp_path / "capture"


@pytest.fixture
def record(tmp_path):
    return Recorder(tmp_path)


@pytest.fixture
def suite(tmp_path):
    return Suite(tmp_path)


@pytest.fixture
def gpu(tmp_path):
    """A test that takes this runs on the simulator, and on real GPUs in the hardware suite."""
    if HARDWARE and count_real_gpus() == 0:
        pytest.skip("this machine has no GPU that CUDA can use")
    return Gpu(simulated=not HARDWARE, folder=tmp_path)


@pytest.fixture(scope="session")
def chromium():
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("Chromium is missing; scripts/setup --tests provides it")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def browser(chromium, tmp_path):
    """No page that it opens may log an error or make a request."""
    browser = Browser(chromium, tmp_path)
    yield browser
    browser.close()
