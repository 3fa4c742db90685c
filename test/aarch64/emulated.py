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
    "the namespace has only one user": ["test_another_users_*"],
    "it needs nvcc for AArch64": ["test_the_library_is_the_one_that_asked_and_not_the_runtime*"],
}


@pytest.fixture(autouse=True)
def small_pages_for_live_counters(request, monkeypatch):
    """qemu cannot share a part of one of its large pages at a fixed address, as a kernel can."""
    if request.path.name == "test_control.py" or request.node.name.startswith("test_info_"):
        monkeypatch.setenv("QEMU_PAGESIZE", "4096")


def pytest_collection_modifyitems(items):
    for item in items:
        name = item.name.replace(sys.executable, "python")
        for reason, patterns in CANNOT_RUN.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                item.add_marker(pytest.mark.skip(reason))
