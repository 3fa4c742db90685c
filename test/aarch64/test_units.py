"""The unit tests. Meson would start them with a loader that lacks mremap.c."""

import json

import pytest

from harness import BUILD, TIMEOUT, execute

TESTS = json.loads((BUILD / "meson-info/intro-tests.json").read_text())


@pytest.mark.parametrize("test", TESTS, ids=lambda test: test["name"])
def test_unit(test):
    result = execute(*test["cmd"], timeout=10 * TIMEOUT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "All tests passed" in result.stdout
