"""The installed manual pages in man, and the installed completion in the real shells."""

import re

import pytest

import outside
from harness import GPUMEM, SCRIPT, assert_refused, execute, output_of, start, wait_until

SHELLS = ["bash", "zsh", "fish"]
# What is typed before Tab, and the last word after it.
COMPLETIONS = {
    "gpumem rep": "report",
    "gpumem --vers": "--version",
    "gpumem run --max-pe": "--max-peak",
    "gpumem run --stacks na": "native",
    "gpumem run --stacks=py": "--stacks=python",
    "gpumem run --simulate rtx40": "rtx4090",
    "gpumem run --simulate ./car": "./card.yaml",
    "gpumem run --baseline mem": "memory file.json",
    "gpumem run --baseline=mem": "--baseline=memory file.json",
    "gpumem run -q --read-back a.cu:1=2 --timeo": "--timeout",
    "gpumem run --max-peak mem": "mem",
    "gpumem report nightly --format ht": "html",
    "gpumem check nightly --format ju": "junit",
    "gpumem report --format ju": "ju",
    "gpumem report nightly mem": "memory file.json",
    "gpumem pack nigh": "nightly",
    "gpumem pack mem": "mem",
    "gpumem control res": "reset-peak",
    "gpumem control placement of": "off",
    "gpumem completion z": "zsh",
    "gpumem kernel --sta": "--stacks",
    # From the program on, the words are its own.
    "gpumem run --limit 1GiB sha512s": "sha512sum",
    "gpumem run --read-back a.cu:1=2 -- cat mem": "memory file.json",
    "gpumem run cat --max-pe": "--max-pe",
    "gpumem fit -- gpumem doct": "doctor",
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return outside.meson_install(tmp_path_factory.mktemp("installed") / "tools")


@pytest.fixture
def open_shell(prefix, tmp_path):
    folder = tmp_path / "work"
    (folder / "nightly").mkdir(parents=True)
    for name in ["card.yaml", "memory file.json", "nightly.log"]:
        (folder / name).touch()
    shells = []

    def open_one(name, **options):
        shells.append(outside.Shell(name, prefix, folder, **options))
        return shells[-1]

    yield open_one
    for shell in shells:
        shell.close()


@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes_commands_options_values_and_the_program(open_shell, name):
    shell = open_shell(name)
    completed = {typed: shell.complete(typed)[-1].rstrip("/") for typed in COMPLETIONS}
    assert completed == COMPLETIONS


@pytest.mark.parametrize("name", SHELLS)
def test_a_shell_that_does_not_find_the_script_can_read_it(open_shell, name, tmp_path):
    shell = open_shell(name, share=tmp_path)
    shell.run(
        "gpumem completion fish | source" if name == "fish" else f". <(gpumem completion {name})"
    )
    assert shell.complete("gpumem check --tol") == ["gpumem", "check", "--tolerance"]


def test_the_processes_that_are_profiled_are_offered(capture):
    with start(GPUMEM, "run", "--simulate", "t4", "-o", capture, SCRIPT, "init", "wait"):
        wait_until(lambda: list(capture.glob("process-*.summary")))
        [summary] = capture.glob("process-*.summary")
        offer = f"\n{summary.name.split('-')[-2]}\t{SCRIPT} init wait\n"
        wait_until(lambda: offer in output_of(GPUMEM, "--complete", "info", "--pid", ""))


def test_an_unknown_shell_is_refused():
    assert_refused(execute(GPUMEM, "completion", "csh"), 2, "csh", "bash")


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))


def test_each_command_has_a_page_with_the_options_of_its_help(prefix):
    listed = output_of(GPUMEM, "--help").partition("Subcommands:")[2]
    helps = {
        command: output_of(GPUMEM, command, "--help")
        for command in re.findall(r"^  (\S+)", listed, re.MULTILINE)
    }
    assert {"run", "kernel", "preload-path"} <= set(helps)
    overview = outside.manual(prefix, "gpumem")
    for command, text in helps.items():
        assert f"gpumem-{command}(1)" in overview
        page = outside.manual(prefix, f"gpumem-{command}")
        terms = "\n".join(re.findall(r"^ {7}((?:-\w, )?--[a-z-]+)", page, re.MULTILINE))
        defined = "\n".join(re.findall(r"^  (-\S+)", text, re.MULTILINE))
        assert flags_in(terms) == flags_in(defined)
        for used, options in re.findall(r"gpumem (\S+)(.*)", page.partition("\nEXAMPLES\n")[2]):
            if used in helps:
                assert flags_in(options.partition(" -- ")[0]) <= flags_in(helps[used])


def test_a_page_gives_the_usage_the_variables_and_the_statuses(prefix):
    page = " ".join(outside.manual(prefix, "gpumem-run").split())
    assert "SYNOPSIS gpumem run [OPTIONS] [--] PROGRAM [ARG...]" in page
    assert "--stacks all|native|python|none Which stacks to record (default: all)" in page
    assert "GPUMEM_LIMIT The value of --limit" in page
    assert "125 gpumem itself failed." in page
    assert "gpumem info [OPTIONS] --pid PID [DEVICE]" in outside.manual(prefix, "gpumem-info")
