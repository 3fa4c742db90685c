"""The unit tests. Meson would start them with a loader that lacks mremap.c."""

import json

import pytest
from system import LIKE_JETSON

from harness import BUILD, TIMEOUT, execute

TESTS = json.loads((BUILD / "meson-info/intro-tests.json").read_text())


@pytest.mark.parametrize("test", TESTS, ids=lambda test: test["name"])
def test_unit(test):
    # Signing is slow, and only the walker meets it.
    env = {} if test["name"] == "walker" else {"QEMU_CPU": LIKE_JETSON["QEMU_CPU"]}
    if test["name"] == "sim_driver":
        env = LIKE_JETSON  # qemu's mincore answers in small pages, whatever size it claims
    result = execute(*test["cmd"], env=env, timeout=10 * TIMEOUT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "All tests passed" in result.stdout
