import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from harness import HARDWARE, PYTHON_PATH, output_of

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(autouse=True)
def real_gpu():
    if not HARDWARE:
        pytest.skip("it needs a real GPU; scripts/test --hardware runs it")


@pytest.fixture
def command():
    """Makes the command for one of programs/, and skips if this Python lacks a package."""

    def make(program, *arguments, needs=()):
        for package in needs:
            if not find_spec(package):
                pytest.skip(f"{package} is not installed")
        return [sys.executable, PROGRAMS / program, *arguments]

    return make


@pytest.fixture
def run(gpu, command):
    """Profiles one of programs/. Its status 77 says that the machine lacks something."""

    def profile(*words, needs=(), options=(), env=None):
        run = gpu.profile(
            *command(*words, needs=needs), options=options, env={**PYTHON_PATH, **(env or {})}
        )
        if run.status == 77:
            pytest.skip(run.stdout.strip())
        return run

    return profile


@pytest.fixture
def card(command):
    return json.loads(output_of(*command("card.py"), env=PYTHON_PATH))
