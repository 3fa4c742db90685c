"""`pytest --gpumem`. pytest loads this in every session; without that option it does nothing."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import pytest

_MARKERS = {
    "gpumem_max_peak(size, device=None)": "the most that the test may add to a device's memory",
    "gpumem_max_in_use(size, device=None)": "the same, for the bytes that a pool hands out",
    "gpumem_max_leak(size=0)": "the most that the test may leave allocated",
    "gpumem_no_baseline": "leave the test out of --gpumem-baseline",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gpumem", "GPU memory (any of these implies --gpumem)").addoption
    add("--gpumem", action="store_true", help="measure each test, and check its gpumem markers")
    add("--gpumem-simulate", metavar="GPU", help="use no GPU, but simulate one: h100, t4x2, ...")
    add("--gpumem-baseline", metavar="FILE", help="fail each test that uses more than FILE says")
    add("--gpumem-tolerance", metavar="2%|SIZE", help="how much more it may use (default: 0)")
    add("--gpumem-update-baseline", action="store_true", help="write that file instead")
    add("--gpumem-top", metavar="N", type=int, help="list the N hungriest tests (default: 10)")
    add("--gpumem-output", metavar="DIR", help="keep the capture there, for `gpumem report`")


def _is_wanted(options: argparse.Namespace) -> bool:
    return any(
        name.startswith("gpumem") and value is not None and value is not False
        for name, value in vars(options).items()
    )


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    # Before output is captured, and before a conftest.py has done anything twice.
    if _is_wanted(early_config.known_args_namespace):
        from gpumem.pytest_plugin import _launch

        if _launch.is_command(early_config):
            _launch.profile(early_config, early_config.known_args_namespace)
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if not _is_wanted(config.option):
        return None
    from gpumem.pytest_plugin import _launch

    return _launch.profile(config, config.option)


def pytest_configure(config: pytest.Config) -> None:
    for marker, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{marker}: under --gpumem, {meaning}")
    if _is_wanted(config.option):
        from gpumem.pytest_plugin._session import Session

        config.pluginmanager.register(Session(config), "gpumem-session")


def pytest_report_collectionfinish(config: pytest.Config, items: list[pytest.Item]) -> list[str]:
    if _is_wanted(config.option):
        return []
    marked = sum(any(m.name.startswith("gpumem_max_") for m in i.iter_markers()) for i in items)
    return [f"gpumem: without --gpumem, the limits of {marked} tests are not checked"] * (
        marked > 0
    )
