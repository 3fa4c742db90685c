import importlib.util
import sys

import pytest

from harness import FRAMEWORKS, HARDWARE


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda12: also run it on PyTorch's CUDA 12 build")


def pytest_generate_tests(metafunc):
    if "torch_python" in metafunc.fixturenames and not HARDWARE:
        older = ["cu12"] if metafunc.definition.get_closest_marker("cuda12") else []
        metafunc.parametrize("torch_python", ["cu13", *older], indirect=True)


@pytest.fixture
def torch_python(request):
    """A Python that has PyTorch. On a GPU machine that is the machine's own."""
    if HARDWARE:
        if not importlib.util.find_spec("torch"):
            pytest.skip("PyTorch is not installed")
        return sys.executable
    python = FRAMEWORKS / request.param / "bin/python"
    if not python.exists():
        pytest.skip(f"{python} is missing; scripts/frameworks provides it")
    return python
