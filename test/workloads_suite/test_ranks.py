"""One rank under `--world-size` beside the same rank of a job in which all four run."""

import json

import pytest

from harness import GPUMEM, execute, profile
from hollow_jobs import ENVIRONMENT, HERE, PATIENCE, python_of
from workloads import PROGRAMS

PARALLEL = PROGRAMS / "parallel.py"
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node", 4]
ACCELERATE = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 4]


def simulate(folder, *command, **options):
    env = {**ENVIRONMENT, "HF_HOME": folder, "TRITON_HOME": folder}
    return profile(folder / "capture", *command, env=env, cwd=folder, timeout=PATIENCE, **options)


def ranks_of(run):
    """For each: PyTorch's peaks for each kind of training, and the peak of all that it has."""
    lines = [json.loads(line) for line in run.stdout.splitlines() if line.startswith('{"pid"')]
    peaks = {
        one["pid"]: one["devices"][0]["peak"] for one in run.sound()["processes"] if one["devices"]
    }
    return {line["rank"]: (line["kinds"], peaks[line["pid"]]) for line in lines}


def whole_job(folder, python, kinds):
    alone = ["--standalone", "--local-addr", "127.0.0.1"]
    return ranks_of(simulate(folder, python, *TORCHRUN, *alone, PARALLEL, *kinds, gpu="h100x4"))


@pytest.mark.parametrize(
    ("environment", "kinds", "choices"),
    [
        (
            "cu13",
            ["exchanges", "ddp", "fsdp1", "fsdp2", "tensor", "pipeline"],
            {"0": [], "1": TORCHRUN, "2": [], "3": [], "1,2": []},
        ),
        # Here DDP's peak depends on when a thread lets go of the first buckets, in any run.
        ("cu12", ["exchanges", "fsdp1", "fsdp2", "tensor", "pipeline"], {"0": [], "3": []}),
        ("cu13", ["trainer"], {"0": ACCELERATE, "3": []}),
        ("ranks", ["zero3"], {"0": [], "3": []}),
    ],
    ids=["pytorch", "older_pytorch", "trainer", "zero3"],
)
def test_a_rank_equals_that_of_the_whole_job(tmp_path_factory, environment, kinds, choices):
    python = python_of(environment)
    whole = whole_job(tmp_path_factory.mktemp("whole"), python, kinds)
    expected, found = {}, {}
    for ranks, launcher in choices.items():
        options = ["--world-size", 4, "--rank", ranks]
        folder = tmp_path_factory.mktemp("part")
        found[ranks] = ranks_of(
            simulate(folder, python, *launcher, PARALLEL, *kinds, options=options)
        )
        expected[ranks] = {int(rank): whole[int(rank)] for rank in ranks.split(",")}
    assert found == expected


def test_llama_3_405b_as_one_rank_of_512(tmp_path):
    command = [python_of("cu13"), HERE / "programs/llama_405b.py"]
    run = simulate(tmp_path, *command, gpu="h200", options=["--world-size", 512])
    [device] = run.sound()["devices"]
    # The published count. The two tables of tokens have half a row too few to be shared evenly.
    parameters = (405_853_388_800 + 512 * 16384) // 512
    assert json.loads(run.stdout) == [parameters, device["in_use"]["peak"]]


def test_two_ranks_of_many_talk_and_save_a_checkpoint(tmp_path):
    options = ["--world-size", 32, "--rank", "0,8"]
    run = simulate(
        tmp_path, python_of("cu12"), PARALLEL, "exchanges", "checkpoint", options=options
    )
    assert ranks_of(run).keys() == {0, 8}
    assert {"__0_0.distcp", "__8_0.distcp"} < {file.name for file in (tmp_path / "saved").iterdir()}


def test_a_gate_does_not_pass_on_one_stage_that_nobody_chose(tmp_path):
    options = ["--world-size", 4, "--max-peak", "70GiB"]
    run = simulate(tmp_path, python_of("cu13"), PARALLEL, "pipeline", options=options)
    assert run.report["simulated"]["world"]["others"] == [1, 2, 3]
    assert run.status == 3
    assert "give --rank 0,1,2,3" in run.stderr


def test_fit_adds_the_stages_whose_shapes_it_needs():
    options = ["--simulate", "h100", "--world-size", 2, "--max", 1, "--steps", 100, "--json", "-"]
    command = ["env", "BATCH={batch}", python_of("cu13"), PARALLEL, "inferred_pipeline"]
    result = execute(GPUMEM, "fit", *options, "--", *command, env=ENVIRONMENT, timeout=PATIENCE)
    assert "runs again with --rank 0,1" in result.stderr
    assert json.loads(result.stdout)["value"] == 1
