"""The check that scripts/frameworks makes before it downloads gigabytes."""

import re
import shutil

from harness import ROOT, execute


def test_a_download_that_cannot_fit_is_refused_with_both_sizes(tmp_path):
    free = shutil.disk_usage(tmp_path).free >> 30
    result = execute(ROOT / "scripts/need_space", tmp_path, str(free + 1000), "PyTorch")
    assert result.returncode == 1
    assert f"PyTorch takes {free + 1000} GiB, but the disk of {tmp_path} has " in result.stderr
    # Other tests write meanwhile.
    assert abs(int(re.search(r"has (\d+) GiB free", result.stderr)[1]) - free) <= 2


def test_one_that_fits_passes_in_silence(tmp_path):
    half = shutil.disk_usage(tmp_path).free >> 31
    result = execute(ROOT / "scripts/need_space", tmp_path, str(half), "PyTorch")
    assert (result.returncode, result.stderr) == (0, "")
