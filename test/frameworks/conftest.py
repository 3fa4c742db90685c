import sys
import textwrap
from importlib.util import find_spec

import pytest

from harness import FRAMEWORKS, HARDWARE, PYTHON_PATH

# With or without gpumem, PyTorch 2.16 aborts if its autograd thread is still tidying up when the
# interpreter ends.
LET_THREADS_REST = "\nimport time; time.sleep(0.1)\n"


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda12: also run it on PyTorch's CUDA 12 build")
    config.addinivalue_line("markers", "slow: --workloads runs it, and CI does not")
    config.addinivalue_line("markers", "first_case_in_ci: its other cases are slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = set()
    for item in items:
        if item.get_closest_marker("first_case_in_ci"):
            if item.function in seen:
                item.add_marker("slow")
            seen.add(item.function)


def pytest_generate_tests(metafunc):
    if "torch_python" in metafunc.fixturenames and not HARDWARE:
        older = ["cu12"] if metafunc.definition.get_closest_marker("cuda12") else []
        metafunc.parametrize("torch_python", ["cu13", *older], indirect=True)


@pytest.fixture(autouse=True)
def keep_bytecode(monkeypatch):
    """The frameworks are installed without it, and take many times longer to import."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture
def torch_python(request, python_with):
    return python_with("torch", getattr(request, "param", None))


@pytest.fixture
def script(gpu, python, tmp_path):
    """Runs train.py in the module's `python`. The code's first line is line 2."""

    def run(code, env=None, **options):
        file = tmp_path / "train.py"
        file.write_text(textwrap.dedent(code) + LET_THREADS_REST)
        return gpu.profile(python, file, env={**PYTHON_PATH, **(env or {})}, **options)

    return run


@pytest.fixture
def python_with():
    """Finds a Python that has a package. On a GPU machine that is the machine's own."""

    def find(package, environment="cu12"):
        if HARDWARE:
            if not find_spec(package):
                pytest.skip(f"{package} is not installed")
            return sys.executable
        python = FRAMEWORKS / environment / "bin/python"
        if not python.exists():
            pytest.skip(f"{python} is missing; scripts/frameworks provides it")
        return python

    return find
