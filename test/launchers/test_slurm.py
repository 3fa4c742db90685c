"""Jobs under a real slurmctld and two real slurmds."""

import tempfile
from pathlib import Path

import pytest

from harness import GPUMEM, SCRIPT, MiB, execute, report_of, text_of, wait_until
from slurm_cluster import Slurm

RUN = f"{GPUMEM} run -q --simulate t4x2"
# Rank N takes N + 1 MiB.
BY_RANK = f"sh -c 'exec {SCRIPT} device 0 alloc $(((SLURM_PROCID + 1) << 20)) free'"


@pytest.fixture(scope="module")
def slurm():
    # A socket's path has to be short.
    with tempfile.TemporaryDirectory() as folder:
        cluster = Slurm(Path(folder))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


def finish(slurm, folder, script, *options):
    states = slurm.wait_for(slurm.submit(folder, script, *options))
    assert set(states) == {"COMPLETED"}, [log.read_text() for log in folder.glob("slurm-*.out")]


def check(*arguments):
    return execute(GPUMEM, "check", *arguments)


def placement(report):
    return [
        (process["rank"], process["host"], device["device"], device["peak"])
        for process in report["processes"]
        for device in process["devices"]
    ]


@pytest.mark.parametrize(
    "line",
    [f"srun {{}} {RUN} -o job {BY_RANK}", f"{RUN} -o job srun {{}} {BY_RANK}"],
    ids=["run inside", "run outside"],
)
def test_four_ranks_on_two_nodes_each_have_the_card_that_slurm_gave_them(slurm, tmp_path, line):
    finish(slurm, tmp_path, line.format("--gpus-per-task=1"), "-N2", "-n4", "--gpus-per-task=1")
    report = report_of(tmp_path / "job")
    assert report["reasons"] == []
    assert placement(report) == [
        (0, "node0", "GPU:0", 1 * MiB),
        (1, "node0", "GPU:1", 2 * MiB),
        (2, "node1", "GPU:0", 3 * MiB),
        (3, "node1", "GPU:1", 4 * MiB),
    ]
    assert check(tmp_path / "job", "--max-peak", "4MiB", "--max-leak", 0).returncode == 0
    assert check(tmp_path / "job", "--max-peak", "3MiB").returncode == 1


def test_a_batch_script_is_no_rank_and_its_gate_fails_the_job(slurm, tmp_path):
    job = slurm.submit(tmp_path, f"{RUN} -o job --max-peak 1KiB {BY_RANK}")
    assert slurm.wait_for(job) == ["FAILED"]
    assert placement(report_of(tmp_path / "job")) == [(None, "node0", "GPU:0", MiB)]


def test_a_second_step_does_not_join_the_first_ones_capture(slurm, tmp_path):
    step = f"srun {RUN} -o job {BY_RANK}"
    finish(slurm, tmp_path, f"{step} && ! {step} 2>refused", "-N2", "-n2")
    assert "holds an earlier capture" in (tmp_path / "refused").read_text()
    assert len(report_of(tmp_path / "job")["processes"]) == 2


def test_a_second_step_can_overwrite_the_first_ones_capture(slurm, tmp_path):
    step = f"srun {RUN} -o job --overwrite {SCRIPT} device 0 alloc"
    finish(slurm, tmp_path, f"{step} 100 && {step} 200", "-N2", "-n4")
    assert [peak for *_, peak in placement(report_of(tmp_path / "job"))] == [200] * 4


def test_each_task_of_an_array_is_a_run_of_its_own(slurm, tmp_path):
    task = "$SLURM_ARRAY_TASK_ID"
    line = f"srun {RUN} -o task-{task} {SCRIPT} device 0 alloc {task}"
    finish(slurm, tmp_path, line, "--array=100,200,300", "-n2")
    for size in (100, 200, 300):
        ranks = placement(report_of(tmp_path / f"task-{size}"))
        assert [(rank, peak) for rank, _, _, peak in ranks] == [(0, size), (1, size)]


def test_tasks_of_an_array_are_refused_a_folder_that_another_has(slurm, tmp_path):
    job = slurm.submit(tmp_path, f"srun {RUN} -o job {BY_RANK}", "--array=1-3")
    assert sorted(slurm.wait_for(job)) == ["COMPLETED", "FAILED", "FAILED"]
    assert len(report_of(tmp_path / "job")["processes"]) == 1


def test_a_job_at_its_time_limit_leaves_its_figures_and_passes_no_gate(slurm, tmp_path):
    work = f"{SCRIPT} device 0 alloc {3 * MiB} free alloc {MiB} say sleep 1000000"
    # Slurm sends SIGTERM, and SIGKILL to what is still there after KillWait.
    lines = {"obeys": work, "lingers": f"sh -c 'trap \"\" TERM; exec {work}'"}
    jobs = {
        name: slurm.submit(tmp_path, f"srun {RUN} -o {name} {line} >{name}.out", "-N2", "-t5")
        for name, line in lines.items()
    }
    for name, job in jobs.items():
        said = tmp_path / f"{name}.out"
        wait_until(lambda said=said: said.exists() and len(said.read_text().split()) == 2)
        # A limit is at least a minute, so the job's end is moved up.
        slurm.output("scontrol", "update", f"JobId={job}", "EndTime=now+2")
    for name, job in jobs.items():
        assert slurm.wait_for(job) == ["TIMEOUT"]
        report = report_of(tmp_path / name)
        assert placement(report) == [(0, "node0", "GPU:0", 3 * MiB), (1, "node1", "GPU:0", 3 * MiB)]
        verdict = check(tmp_path / name, "--max-peak", "1GiB")
        assert (verdict.returncode, "may be incomplete" in verdict.stdout) == (3, True)


def test_tasks_that_get_no_environment_pass_no_gate(slurm, tmp_path):
    line = f"{RUN} -o job --max-peak 1GiB srun --export=NONE {SCRIPT} device 0 alloc 1"
    finish(slurm, tmp_path, line + "; echo $? >status")
    assert (tmp_path / "status").read_text() == "3\n"
    assert "lost LD_PRELOAD" in report_of(tmp_path / "job")["reasons"][0]


def test_a_job_of_eighty_ranks_leads_with_its_outlier(slurm, tmp_path):
    size = f"$((SLURM_PROCID == 57 ? {30 * MiB} : {10 * MiB}))"
    line = f"srun {RUN} -o job sh -c 'exec {SCRIPT} device 0 alloc {size} free'"
    finish(slurm, tmp_path, line, "-N2", "-n80")
    text = text_of(tmp_path / "job")
    assert "OUTLIER: rank 57 (GPU:0 on node1) peaks at 30 MiB, 20 MiB more than" in text
    assert "0-56, 58-79" in text
