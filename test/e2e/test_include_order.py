"""The check of scripts/lint that includes follow the manual's order of folders."""

import shutil
import sys

import pytest

from harness import ROOT, execute


def check(tmp_path, files):
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/architecture.md", tmp_path / "docs")
    for name, included in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f'#include "{included}"\n' if included else "")
    return execute(sys.executable, ROOT / "scripts/include_order.py", tmp_path)


def test_a_folder_may_include_its_own_files_and_those_above(tmp_path):
    files = {
        "shim/hooks/a.cpp": "shim/hooks/a.h",
        "shim/hooks/a.h": "shim/ledger/b.h",
        "shim/ledger/b.h": "gpumem/format/c.h",
        "include/gpumem/format/c.h": None,
    }
    result = check(tmp_path, files)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "written", "included"),
    [
        ("shim/ledger/a.h", "shim/hooks/b.h", "shim/hooks/b.h"),
        ("shim/ledger/a.h", "../hooks/b.h", "shim/hooks/b.h"),
        ("shim/ledger/a.h", "shim/stacks/b.h", "shim/stacks/b.h"),
        ("analyzer/cli/a.h", "shim/base/b.h", "shim/base/b.h"),
        ("sim/driver/a.h", "gpumem/base/b.h", "include/gpumem/base/b.h"),
    ],
    ids=["below", "relative", "beside", "another_part", "simulator"],
)
def test_any_other_include_fails(tmp_path, file, written, included):
    result = check(tmp_path, {file: written, included: None})
    assert result.returncode == 1
    assert (
        result.stderr.startswith(f"{file}:1: ") and f"may not include {included}" in result.stderr
    )


def test_a_new_folder_has_to_be_drawn(tmp_path):
    result = check(tmp_path, {"analyzer/novel/a.h": None})
    assert result.returncode == 1 and "analyzer/novel is not in the order" in result.stderr


def test_two_files_may_not_include_each_other(tmp_path):
    result = check(tmp_path, {"sim/nvml/a.h": "sim/nvml/b.h", "sim/nvml/b.h": "sim/nvml/a.h"})
    assert result.returncode == 1 and "include each other" in result.stderr
