"""What can be known of the hardware suite without a GPU, so that it starts when there is one."""

import sys
from fnmatch import fnmatch

from harness import ROOT, output_of
from stages import ALONE, STAGES


def test_it_collects_and_each_of_its_patterns_names_a_test(tmp_path):
    pytest = [sys.executable, "-m", "pytest", "-p", "stages", "-p", "no:cacheprovider"]
    folders = ["test/e2e", "test/frameworks", "test/hardware"]
    env = {"GPUMEM_TEST_HARDWARE": tmp_path, "PYTHONPATH": ROOT / "test"}
    listed = output_of(*pytest, "-q", "--collect-only", *folders, env=env, cwd=ROOT)
    tests = [line for line in listed.splitlines() if "::" in line]
    patterns = [*ALONE, *(pattern for stage in STAGES.values() for pattern in stage)]
    assert [one for one in patterns if not any(fnmatch(test, one) for test in tests)] == []
    assert "test_doctor.py" in tests[0]
    # Its `gpu` is a parameter, and not the fixture.
    assert not any("test_a_rank_has_torchruns_variables" in test for test in tests)
