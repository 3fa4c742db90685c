"""PyTorch under `--world-size`. test/workloads_suite/test_ranks.py compares it with whole jobs."""

import json

import pytest

from harness import HARDWARE, profile
from workloads import PROGRAMS, said

pytestmark = pytest.mark.skipif(HARDWARE, reason="only the simulator answers for other ranks")


def test_torchrun_starts_one_rank_whose_checks_pass(capture, torch_python):
    torchrun = ["-m", "torch.distributed.run", "--nnodes", 128, "--nproc-per-node", 4]
    command = [torch_python, *torchrun, PROGRAMS / "parallel.py", "exchanges", "ddp"]
    run = profile(capture, *command, options=["--world-size", 512, "--rank", 509])
    [device] = run.sound()["devices"]
    [line] = said(run).values()
    assert (line["rank"], line["size"]) == (509, 512)
    assert device["in_use"]["peak"] == line["kinds"]["ddp"][0]


def test_a_script_that_spawns_its_ranks_starts_only_the_chosen_one(capture, torch_python):
    command = [torch_python, PROGRAMS / "spawning.py"]
    run = profile(capture, *command, options=["--world-size", 8, "--rank", 5])
    assert run.stdout == "rank 5 counts 8\n"
    [device] = run.sound()["devices"]
    assert device["in_use"]["peak"] == (6 << 24) + 512


def test_what_only_an_absent_rank_knows_is_an_error_that_names_it(capture, torch_python):
    command = [torch_python, PROGRAMS / "absent.py"]
    run = profile(capture, *command, options=["--world-size", 64, "--rank", 17])
    errors = json.loads(run.stdout)
    expected = {
        "spawned": "joins as rank 0 of 2, but is to be rank 17 of --world-size 64",
        "an_object": "needs an object from rank 0, which did not run; give --rank 0,17",
        "a_size": "needs a number from rank 0",
        "a_size_on_the_cpu": "needs a number from rank 0",
        "a_shape": "needs a number from rank 1, which did not run; give --rank 0,1,17,33,49",
        "a_key": "waits for the key 'vocabulary'",
    }
    assert [name for name, words in expected.items() if words not in errors[name]] == [], errors
    # The program caught them all.
    assert run.report["unreliable"]
    assert run.report["simulated"]["world"]["others"] == [0, 1, 33, 49]


@pytest.mark.cuda12
def test_a_seed_of_64_bits_can_be_read(capture, torch_python):
    """torchtitan shares its seed like this."""
    code = "import torch; print(torch.tensor([-1]).cuda().cpu().view(torch.uint64).item())"
    assert int(profile(capture, torch_python, "-c", code).stdout) == 2**64 - 1
