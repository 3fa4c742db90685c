"""A pytest plugin: the tests run as they are, on x86-64, and start AArch64's programs."""

import os
import sys
from fnmatch import fnmatchcase

import pytest
from system import SYSTEM

# Before any test's module reads them.
os.environ.setdefault("GPUMEM_TEST_BUILD", "build-aarch64")
sys.executable = str(SYSTEM / "usr/bin/python3")

# Patterns for tests' names, by the reason why they cannot run here.
CANNOT_RUN = {
    "it names the machine's own Python": ["*[[]*/usr/bin/python3]"],
    "only x86-64 uses libunwind": ["test_the_unwinder_has_no_descriptor"],
    "the emulated system has no sanitizers": ["test_a_sanitized_program*"],
    "it needs nvcc for AArch64": ["test_the_library_is_the_one_that_asked_and_not_the_runtime*"],
}


def pytest_collection_modifyitems(items):
    for item in items:
        name = item.name.replace(sys.executable, "python")
        for reason, patterns in CANNOT_RUN.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                item.add_marker(pytest.mark.skip(reason))
