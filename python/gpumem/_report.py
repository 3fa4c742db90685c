"""Reading reports."""

from __future__ import annotations

import json
import os
import subprocess
from typing import Any

from gpumem._command import command_path


def load_report(run: str | os.PathLike[str], *more: str | os.PathLike[str]) -> dict[str, Any]:
    """The JSON report of a capture folder, or of a report saved as JSON or YAML.

    Several captures are merged. Raises FileNotFoundError, or ValueError for what is no run.
    """
    paths = [os.path.abspath(path) for path in (run, *more)]
    for path in paths:
        os.stat(path)
    command = [str(command_path()), "report", "--format", "json", *paths]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if result.returncode != 0:
        message = result.stderr.decode(errors="replace").strip().removeprefix("gpumem: ")
        raise ValueError(message or f"gpumem report ended with status {result.returncode}")
    report: dict[str, Any] = json.loads(result.stdout)
    return report
