"""What `gpumem run` exports for its options, and the placement log's file."""

import os

import pytest

from harness import GPUMEM, assert_refused, execute, go_on, output_of, start

APPEND = 'echo "$0" >> "$GPUMEM_LOG_PLACEMENT"'


def exported(folder, *arguments, env=None):
    lines = output_of(GPUMEM, "run", *arguments, "env", env=env, cwd=folder).splitlines()
    return dict(line.partition("=")[::2] for line in lines)


def rank(number):
    return {"PMIX_NAMESPACE": "job", "PMIX_RANK": number}


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        (["--limit", "1.5 GiB"], {"GPUMEM_LIMIT": "1610612736"}),
        (["--stacks", "None"], {"GPUMEM_STACKS": "none"}),
        (["--step-scope", "my step"], {"GPUMEM_STEP_SCOPE": "my step"}),
        (["--log-placement"], {"GPUMEM_LOG_PLACEMENT": "1"}),
        (["--log-placement=off"], {"GPUMEM_LOG_PLACEMENT": "0"}),
        (["--steps", "7"], {"GPUMEM_RUN_STEPS": "7"}),
        (
            ["--memory-growth", "on"],
            {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        ),
        (
            ["--memory-growth", "OFF"],
            {"TF_FORCE_GPU_ALLOW_GROWTH": "false", "XLA_PYTHON_CLIENT_PREALLOCATE": "true"},
        ),
    ],
)
def test_an_option_reaches_the_program_and_beats_its_variable(tmp_path, options, variables):
    found = exported(tmp_path, *options, env=dict.fromkeys(variables, "/not/this"))
    assert {name: found[name] for name in variables} == variables


@pytest.mark.parametrize("name", ["GPUMEM_LIMIT", "GPUMEM_STACKS", "GPUMEM_LOG_PLACEMENT"])
def test_a_bad_variable_is_refused(tmp_path, name):
    result = execute(GPUMEM, "run", "true", env={name: "no/such"}, cwd=tmp_path)
    assert_refused(result, 125, name, "no/such")
    assert os.listdir(tmp_path) == []


def test_a_nested_run_has_no_steps_but_its_own(tmp_path):
    found = exported(tmp_path, "--steps", 3, GPUMEM, "run")
    assert not {"GPUMEM_RUN_STEPS", "GPUMEM_RUN_WATCHER"} & found.keys()


def test_the_placement_log_starts_empty_and_may_lie_in_the_new_capture(tmp_path, capture):
    options = ["-o", "capture", "--overwrite", "--log-placement=capture/log"]
    for line in ("old", "new"):
        output_of(GPUMEM, "run", *options, "sh", "-c", f"cd /; {APPEND}", line, cwd=tmp_path)
        assert (capture / "log").read_text() == f"{line}\n"


def test_a_refused_run_leaves_the_placement_log_alone(tmp_path, capture):
    command = [GPUMEM, "run", "-o", capture, f"--log-placement={tmp_path}/log", "sh", "-c", APPEND]
    output_of(*command, "kept")
    assert_refused(execute(*command, "refused"), 125, "--overwrite")
    assert (tmp_path / "log").read_text() == "kept\n"


def test_a_late_rank_keeps_the_lines_of_one_that_has_ended(tmp_path, capture):
    (tmp_path / "log").write_text("old\n")
    command = [GPUMEM, "run", "-o", capture, f"--log-placement={tmp_path}/log", "sh", "-c", APPEND]
    for number in range(2):
        output_of(*command, number, env=rank(number))
    assert (tmp_path / "log").read_text() == "0\n1\n"


def test_ranks_with_captures_of_their_own_share_a_log(tmp_path):
    command = [GPUMEM, "run", "--log-placement=log", "sh", "-c"]
    first = start(*command, f"{APPEND}; echo; read line", 0, env=rank(0), cwd=tmp_path)
    first.stdout.readline()
    output_of(*command, APPEND, 1, env=rank(1), cwd=tmp_path)
    go_on(first)
    assert (first.wait(), (tmp_path / "log").read_text()) == (0, "0\n1\n")


def test_a_nested_run_adds_to_the_enclosing_log(tmp_path):
    line = f"{APPEND}; {GPUMEM} run sh -c '{APPEND}' inner"
    output_of(GPUMEM, "run", "--log-placement=log", "sh", "-c", line, "outer", cwd=tmp_path)
    assert (tmp_path / "log").read_text() == "outer\ninner\n"
