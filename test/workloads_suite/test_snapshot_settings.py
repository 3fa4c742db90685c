"""Snapshots that PyTorch dumps under other settings, and the advice that they allow."""

import pytest
from dumped_snapshots import assert_gives_its_runs_figures

from harness import FRAMEWORKS, ROOT, existing, report_of

DUMPING = """
import runpy, sys, torch
file, *sys.argv = sys.argv[1:]
sys.path.insert(0, sys.argv[0].rpartition("/")[0])
torch.cuda.memory._record_memory_history()
runpy.run_path(sys.argv[0], run_name="__main__")
torch.cuda.memory._dump_snapshot(file)
"""


@pytest.fixture(autouse=True)
def keep_bytecode(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def python(environment="cu13"):
    return existing(FRAMEWORKS / environment / "bin/python")


@pytest.mark.parametrize(
    ("environment", "settings"),
    [
        ("cu12", "expandable_segments:False"),
        ("cu13", "expandable_segments:True"),
        ("cu13", "roundup_power2_divisions:4,max_split_size_mb:30"),
    ],
)
def test_a_snapshot_gives_the_figures_of_its_run(gpu, environment, settings):
    assert_gives_its_runs_figures(gpu, python(environment), settings)


@pytest.mark.parametrize(
    ("case", "kinds"),
    [("clean", []), ("late_zeroing", ["gradients_kept"]), ("stranded", ["fragmentation"])],
)
def test_a_snapshot_gets_the_advice_of_its_capture(gpu, tmp_path, case, kinds):
    file, program = tmp_path / "memory.pickle", ROOT / "test/frameworks/programs/mistakes.py"
    run = gpu.profile(python(), "-c", DUMPING, file, program, case)
    theirs, ours = (
        [(item["kind"], item["saves"]) for item in report["advice"]]
        for report in (report_of(file), run.sound())
    )
    assert theirs == ours and [kind for kind, _ in theirs] == kinds
