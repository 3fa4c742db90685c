"""The hooks of a profiled session. A pytest-xdist worker measures and judges its own tests; the
controller sums up and writes the baseline."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from gpumem._sizes import human_size
from gpumem.pytest_plugin import _baseline, _limits
from gpumem.pytest_plugin._baseline import Baseline, Tolerance
from gpumem.pytest_plugin._launch import simulated_gpu
from gpumem.pytest_plugin._measure import Figures, Meter

_Wrapper = Generator[None, Any, None]


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _hunger(figures: Figures) -> int:
    rises = figures["devices"].values()
    return max((rise["in_use"] or rise["peak"] for rise in rises), default=0)


class Session:
    def __init__(self, config: pytest.Config) -> None:
        options = config.option
        self._config = config
        self._updating: bool = options.gpumem_update_baseline
        self._path: Path | None = None
        self._baseline = Baseline(simulated=simulated_gpu() is not None)
        if options.gpumem_baseline is not None:
            self._path = config.invocation_params.dir / options.gpumem_baseline
            self._load_baseline(self._path)
        elif self._updating or options.gpumem_tolerance is not None:
            raise pytest.UsageError(
                "--gpumem-update-baseline and --gpumem-tolerance need --gpumem-baseline FILE"
            )
        try:
            self._tolerance = Tolerance.parse(options.gpumem_tolerance or "0")
        except ValueError as error:
            raise pytest.UsageError(f"--gpumem-tolerance: {error}, or like 2%") from None
        self._meter = Meter()
        self._latest: Figures | None = None
        self._results: dict[str, Figures] = {}
        self._for_baseline: dict[str, _baseline.Entry | None] = {}
        self._gated = False
        self._remarks: list[str] = []

    def _load_baseline(self, path: Path) -> None:
        if self._updating and not os.access(path.resolve().parent, os.W_OK):
            raise pytest.UsageError(f"cannot write {path}: its folder is missing or read-only")
        try:
            saved = Baseline.read(path)
        except FileNotFoundError:
            if not self._updating:
                message = f"there is no {path}; make it with --gpumem-update-baseline"
                raise pytest.UsageError(message) from None
        except (OSError, ValueError) as error:
            raise pytest.UsageError(_printable(f"cannot use {path}: {error}")) from None
        else:
            # Also when updating, which keeps the figures of the tests that do not run.
            if saved.simulated != self._baseline.simulated:
                kinds = {True: "a simulated GPU", False: "hardware"}
                raise pytest.UsageError(
                    f"{path} was recorded on {kinds[saved.simulated]}, and this session runs on "
                    f"{kinds[not saved.simulated]}; keep a baseline for each"
                )
            if saved.tests and not any(map(self._has_file, saved.tests)):
                raise pytest.UsageError(
                    f"no test of {path} lies under {self._config.rootpath}; give the --rootdir "
                    "that it was made with, or remove it"
                )
            self._baseline = saved

    def _has_file(self, test: str) -> bool:
        return (self._config.rootpath / test.partition("::")[0]).exists()

    def _has_baseline(self, item: pytest.Item) -> bool:
        return self._path is not None and item.get_closest_marker("gpumem_no_baseline") is None

    def _is_gated(self, item: pytest.Item) -> bool:
        return self._has_baseline(item) or bool(_limits.limits_of(item))

    def _judge(self, item: pytest.Item, figures: Figures) -> list[str]:
        if figures["unreliable"]:
            return [f"cannot judge: {figures['unreliable']}"]
        problems = _limits.judge(_limits.limits_of(item), figures)
        before = self._baseline.tests.get(item.nodeid)
        if self._has_baseline(item) and not self._updating and before is not None:
            problems += _baseline.compare(before, _baseline.entry_of(figures), self._tolerance)
        return problems

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        try:
            _limits.limits_of(item)
        except ValueError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    # Fixtures are left out: which test pays for a shared one depends on the order.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> _Wrapper:
        self._meter.begin(item.nodeid, exact=self._is_gated(item))
        yield
        self._latest = self._meter.end()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> _Wrapper:
        figures, self._latest = self._latest, None
        if figures is not None and call.excinfo is None and self._is_gated(item):
            # As the test's own failure, so that xfail, --pdb and reruns treat it as one.
            problems = "\n".join(f"gpumem: {_printable(p)}" for p in self._judge(item, figures))
            if problems:
                failure = pytest.CallInfo.from_call(lambda: pytest.fail(problems, False), "call")
                call.excinfo = failure.excinfo
        report = (yield).get_result()
        if figures is not None:
            report.gpumem = {"figures": figures, "kept": self._has_baseline(item)}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A runner that has lost its GPU skips them all.
        marked = any(name.startswith("gpumem_max_") for name in report.keywords)
        if marked or self._updating or self._baseline.tests.get(report.nodeid):
            self._gated = True
        if measured := getattr(report, "gpumem", None):
            self._results[report.nodeid] = measured["figures"]
            if report.passed:
                entry = _baseline.entry_of(measured["figures"]) if measured["kept"] else None
                self._for_baseline[report.nodeid] = entry

    def _saw_gpu(self) -> bool:
        return any(figures["process_uses_gpu"] for figures in self._results.values())

    def _update_baseline(self, path: Path) -> None:
        kept = {test: entry for test, entry in self._baseline.tests.items() if self._has_file(test)}
        merged = {**kept, **self._for_baseline}
        tests = self._baseline.tests = {t: e for t, e in merged.items() if e is not None}
        self._baseline.write(path)
        self._remarks.append(f"wrote {path}, with {len(tests)} tests")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workerinput") or not (self._results or self._gated):
            return
        if self._gated and not self._saw_gpu():
            self._remarks.append("cannot judge: no test allocated GPU memory")
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        if self._path is None:
            return
        if not self._updating:
            new = [t for t, e in self._for_baseline.items() if e and t not in self._baseline.tests]
            self._remarks += [f"not in the baseline, so not compared: {t}" for t in sorted(new)]
        elif session.exitstatus != pytest.ExitCode.OK:
            self._remarks.append(f"{self._path} was not written, since the session failed")
        else:
            try:
                self._update_baseline(self._path)
            except OSError as error:
                self._remarks.append(f"cannot write {self._path}: {error.strerror}")
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _table(self) -> list[str]:
        top = self._config.option.gpumem_top
        users = [(test, figures) for test, figures in self._results.items() if figures["devices"]]
        users.sort(key=lambda user: (-_hunger(user[1]), user[0]))
        rows = [f"{'peak':>10}  {'in use':>10}  {'leaked':>10}  device  test"]
        for test, figures in users[: 10 if top is None else max(top, 0)]:
            leaked = human_size(figures["leaked"])
            for device, rise in figures["devices"].items():
                in_use = "-" if rise["in_use"] is None else human_size(rise["in_use"])
                peak = human_size(rise["peak"])
                rows.append(f"{peak:>10}  {in_use:>10}  {leaked:>10}  {device:6}  {test}")
                leaked = ""
        if not users:
            return ["no test allocated GPU memory"] * (not self._gated)
        return rows if len(rows) > 1 else []

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._results and not self._remarks:
            return
        lines = self._table()
        reasons = {figures["unreliable"] for figures in self._results.values()}
        lines += [f"UNRELIABLE: {reason}" for reason in sorted(filter(None, reasons))]
        if gpu := simulated_gpu():
            lines.append(f"SIMULATED: this ran on a simulated {gpu}, where kernels do not run")
        lines += self._remarks
        if capture := self._config.option.gpumem_output:
            lines.append(f"for the sites, by test: gpumem report {capture}")
        terminalreporter.section("gpumem: the hungriest tests")
        for line in lines:
            terminalreporter.line(_printable(line))
