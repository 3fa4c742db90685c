"""Starts pytest again under `gpumem run`, since the shim has to be there from the start."""

from __future__ import annotations

import argparse
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from gpumem._command import command_path
from gpumem._shim import is_profiled

_STARTED_AGAIN = "GPUMEM_RUN_PYTEST"
_PR_SET_PDEATHSIG = 1
_GPUMEM_FAILED = 125


def simulated_gpu() -> str | None:
    return os.environ.get("GPUMEM_SIMULATE", "").lower() or None


def is_command(config: pytest.Config) -> bool:
    """Whether this process is pytest itself, and not a program that calls pytest.main()."""
    program = Path(sys.argv[0]) if sys.argv else Path()
    name = program.parent.name if program.name == "__main__.py" else program.name
    return name in ("pytest", "py.test") and list(config.invocation_params.args) == sys.argv[1:]


def _with_paths_joined(arguments: list[str]) -> list[str]:
    """pytest chooses its rootdir before it knows our options, and would take these for tests."""
    joined: list[str] = []
    for argument in arguments:
        if joined and joined[-1] in ("--gpumem-baseline", "--gpumem-output"):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _pytest_again(config: pytest.Config) -> list[str]:
    if is_command(config):
        # With the interpreter's own options, and whatever wraps pytest, such as coverage.
        typed = Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1]
        return [sys.executable, *map(os.fsdecode, typed)]
    plugins = config.invocation_params.plugins or []
    if not all(isinstance(plugin, str) for plugin in plugins):
        raise pytest.UsageError(
            "--gpumem cannot pass plugin objects to a new process; start this one with `gpumem run`"
        )
    start = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; import pytest; "
    start += f"sys.exit(pytest.main(plugins={list(plugins)!r}))"
    return [sys.executable, "-c", start, *map(str, config.invocation_params.args)]


def _run(command: list[str]) -> int:
    prctl = ctypes.CDLL(None).prctl
    child = subprocess.Popen(
        command,
        env={**os.environ, _STARTED_AGAIN: "1"},
        close_fds=False,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL)),
    )

    def pass_on(number: int, _frame: object) -> None:
        # A terminal's Ctrl-C has reached the child already.
        if number != signal.SIGINT or not _has_terminal():
            child.send_signal(number)

    may_handle = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP] if may_handle else []
    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        status = child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if status == _GPUMEM_FAILED:
        return pytest.ExitCode.USAGE_ERROR
    return status if status >= 0 else 128 - status


def _has_terminal() -> bool:
    _, _, group, _, _, foreground = (
        Path("/proc/self/stat").read_text().rpartition(")")[2].split()[:6]
    )
    return group == foreground


def profile(config: pytest.Config, options: argparse.Namespace) -> int | None:
    """Gives the status of the profiled session, or None if this is that session."""
    gpu = options.gpumem_simulate
    if is_profiled():
        if gpu is not None and gpu.lower() != simulated_gpu():
            raise pytest.UsageError(
                f"this process is profiled already; give `--simulate {gpu}` to `gpumem run` instead"
            )
        return None
    if _STARTED_AGAIN in os.environ:
        raise pytest.UsageError(
            f"gpumem cannot be loaded into {sys.executable}, or LD_PRELOAD was lost"
        )
    try:
        command = [str(command_path()), "run", "--quiet", "--overwrite"]
    except FileNotFoundError as error:
        raise pytest.UsageError(str(error)) from None
    if gpu is not None:
        command += ["--simulate", gpu]
    with tempfile.TemporaryDirectory(prefix="gpumem-pytest-") as temporary:
        capture = (not options.collectonly and options.gpumem_output) or temporary
        status = _run([*command, "-o", capture, "--", *_with_paths_joined(_pytest_again(config))])
    if is_command(config):
        # Or this process's exit handlers would write over the session's results, as coverage's do.
        os._exit(status)
    return status
