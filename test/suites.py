"""A folder of tests to run `pytest --gpumem` on."""

import re
import sys
import textwrap

from harness import (
    PYTHON_PATH,
    execute,
)

PYTEST = [sys.executable, "-m", "pytest"]
OPTIONS = ["-p", "gpumem.pytest_plugin", "-p", "no:cacheprovider", "-rA", "--strict-markers"]
SIMULATE = ["--gpumem-simulate", "h100x2"]
BASELINE = ["--gpumem-baseline", "memory.json"]
UPDATE = [*BASELINE, "--gpumem-update-baseline"]


class Suite:
    def __init__(self, folder):
        self.folder = folder
        (folder / "tmp").mkdir()
        self.env = {
            **PYTHON_PATH,
            "TMPDIR": folder / "tmp",
            "PYTHONDONTWRITEBYTECODE": 1,
            "COLUMNS": 200,
        }

    def write(self, code):
        prelude = "import os, gpumem, pytest\nfrom driver_api import *\nmark = pytest.mark\n"
        (self.folder / "test_it.py").write_text(prelude + textwrap.dedent(code))

    def run(self, *options, status, command=PYTEST, **env):
        result = execute(*command, *OPTIONS, *options, cwd=self.folder, env={**self.env, **env})
        assert result.returncode == status, result.stdout + result.stderr
        assert not list((self.folder / "tmp").glob("gpumem-*"))
        self.output = result.stdout + result.stderr
        found = re.findall(
            r"^([A-Z]+) test_it.py::(?:\w+::)?test_(\S+)", result.stdout, re.MULTILINE
        )
        return {name: outcome for outcome, name in found}

    def table(self):
        return [
            row.split() for row in re.findall(r"^ .* GPU:\d +test_it.*", self.output, re.MULTILINE)
        ]
