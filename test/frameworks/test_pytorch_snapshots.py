"""test/workloads_suite/test_snapshot_settings.py has the other versions and settings."""

from dumped_snapshots import assert_gives_its_runs_figures


def test_a_snapshot_gives_the_figures_of_its_run(gpu, torch_python):
    assert_gives_its_runs_figures(gpu, torch_python, "expandable_segments:False")


def test_so_does_one_with_expandable_segments_and_pythons_frames_alone(gpu, python_with):
    python = python_with("torch", "cu12")
    assert_gives_its_runs_figures(gpu, python, "expandable_segments:True", stacks="python")
