"""`--world-size` and `--rank`, on a program that uses NCCL itself."""

import json
import sys

import pytest

from harness import GPUMEM, PYTHON_PATH, SOURCES, MiB, assert_refused, execute, profile

RANK = [sys.executable, SOURCES / "nccl_rank.py"]


def world(capture, code, size, ranks=None, options=(), gpu="h100"):
    options = ["--world-size", size, *(["--rank", ranks] if ranks else []), *options]
    return profile(capture, *RANK, code, gpu=gpu, options=options, env=PYTHON_PATH)


def said(run):
    run.sound()
    return dict(json.loads(line) for line in run.stdout.splitlines())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--world-size 8", "needs --simulate"),
        ("--simulate h100 --rank 1", "needs --world-size"),
        ("--simulate h100 --world-size 0", "'0' is not a number of ranks"),
        ("--simulate h100 --world-size many", "'many' is not a number of ranks"),
        ("--simulate h100 --world-size 99999999999999999999", "not a number of ranks"),
        ("--simulate h100 --world-size 8 --rank 0,8", "there is no rank 8"),
        ("--simulate h100 --world-size 8 --rank=-1", "'-1' is not a list of ranks"),
        ("--simulate h100 --world-size 8 --rank 0,,1", "'0,,1' is not a list of ranks"),
        ("--simulate h100 --world-size 64 --rank " + ",".join(map(str, range(17))), "at most 16"),
        ("--simulate h1000 --world-size 8", "h1000"),
    ],
)
@pytest.mark.parametrize(("command", "status"), [("run", 125), ("fit", 2)])
def test_an_impossible_job_is_refused(capture, options, cause, command, status):
    result = execute(GPUMEM, command, "-o", capture, *options.split(), "--", "echo", "{batch}")
    assert_refused(result, status, cause)
    assert not capture.exists()


@pytest.mark.parametrize(
    ("gpu", "expected"), [("h100", ["5", "8", "62"]), ("rtx4090x2", ["1", "2", "250"])]
)
def test_a_rank_has_torchruns_variables(capture, gpu, expected):
    code = "say([os.environ[name] for name in ('LOCAL_RANK', 'LOCAL_WORLD_SIZE', 'GROUP_RANK')])"
    assert said(world(capture, code, 512, "501", gpu=gpu)) == {501: expected}


def test_the_report_says_which_ranks_ran(capture):
    run = world(capture, "", 512, " last, 0")
    simulated = run.sound()["simulated"]
    assert simulated["world"] == {"size": 512, "ranks": [0, 511], "chosen": True, "others": []}
    assert "Only ranks 0 and 511 of 512 ran" in run.stderr
    assert [process["rank"] for process in run.report["processes"]] == [0, 511]


def test_ranks_of_different_hosts_do_not_share_a_card(capture):
    report = world(capture, "allocate(rank << 20 or 1, 0)", 64, "0,8,16").sound()
    # Their own 64 MiB, and the 32 that NCCL shares between sends.
    peaks = [device["peak"] - 96 * MiB for device in report["devices"]]
    assert peaks == [1, 8 * MiB, 16 * MiB]


def test_a_program_that_puts_them_on_one_card_is_unreliable(capture):
    command = ["env", "CUDA_VISIBLE_DEVICES=0", *RANK, ""]
    options = ["--world-size", 16, "--rank", "0,8"]
    [reason] = profile(capture, *command, options=options, env=PYTHON_PATH).report["reasons"]
    assert "two ranks used the same card" in reason


def test_an_absent_rank_sends_what_the_nearest_before_it_does(capture):
    code = """
put(rank)
all_gather(1, INT64); gathered = get(target, size)
all_reduce(1, INT64); total = get(target, 1)
broadcast(4); from_running = get(source, 1)
put(rank); broadcast(0)
say([gathered, total, from_running, get(source, 1)])"""
    both = [[1, 1, 1, 1, 4, 4], [12], [4]]
    assert said(world(capture, code, 6, "1,4")) == {1: [*both, [1]], 4: [*both, [4]]}


def test_an_all_to_all_gives_a_rank_its_own_piece_from_everyone(capture):
    code = "put(10, 11, 12, 13); all_to_all(1, INT64); say(get(target, 4))"
    assert said(world(capture, code, 4, "2")) == {2: [12] * 4}


def test_a_program_that_never_joins_does_not_pass(capture):
    code = "from driver_api import allocate; allocate(1, 0)"
    options = ["--world-size", 8, "--max-peak", "1GiB"]
    run = profile(capture, sys.executable, "-c", code, options=options, env=PYTHON_PATH)
    assert run.status != 0
    assert "rank 0 never joined the job" in run.report["reasons"][0]


def test_the_command_that_goes_past_a_failure_runs_the_same_rank(capture):
    run = world(capture, "allocate(20 << 30, 0)", 64, "9", gpu="t4")
    assert "run --simulate t4 --world-size 64 --rank 9 --past-oom --advise -- " in run.stderr


def test_the_card_of_a_world_may_be_a_profile(capture, tmp_path):
    (card := tmp_path / "card.yaml").write_text("like: L4\ncapacity: 12GiB\n")
    devices = world(capture, "", 64, "9", gpu=card).sound()["devices"]
    assert [device["capacity"] for device in devices] == [12 << 30]


def test_a_rank_that_fails_ends_the_others_and_their_children(capture):
    script = '[ "$RANK" = 3 ] && exit 7; trap "" TERM; sleep 1000; :'
    run = profile(capture, "sh", "-c", script, options=["--world-size", 8, "--rank", "0,3"])
    assert run.status == 7


def test_nobody_waits_for_a_rank_that_has_ended(capture):
    command = ["sh", "-c", '[ "$RANK" = 3 ] || "$@"', "sh", *RANK, ""]
    run = profile(capture, *command, options=["--world-size", 8, "--rank", "0,3"], env=PYTHON_PATH)
    assert run.status == 1
    assert "CommInitRank" in run.stderr


def fit(*options, code):
    command = [GPUMEM, "fit", "--simulate", "h100", "--limit", "10GiB", "--json", "-", *options]
    return execute(*command, "--", *RANK, code, env=PYTHON_PATH)


def test_fit_finds_the_largest_batch_of_one_rank():
    result = fit("--world-size", 64, code="allocate({batch} * (6400 << 20) // size, 0)")
    assert json.loads(result.stdout)["batch"] == (10240 - 96) // 100


@pytest.mark.parametrize(
    ("total", "options", "fewest"),
    [(1000, [], 104), (25, [], 4), (1, [], 1), (1000, ["--multiple-of", 64], 128)],
)
def test_fit_finds_the_fewest_gpus(total, options, fewest):
    result = fit("--world-size", "{gpus}", *options, code=f"allocate(({total} << 30) // size, 0)")
    found = json.loads(result.stdout)
    assert (found["name"], found["value"], found["next_fails"]) == ("gpus", fewest, fewest > 1)


def test_fit_says_when_no_number_of_gpus_is_enough():
    result = fit("--world-size", "{gpus}", code="allocate(11 << 30, 0)")
    assert result.returncode == 2
    assert "does not fit even on 4,096 GPUs" in result.stderr
