"""The tour and the how-to pages, followed command by command. Each prints what its page shows."""

import os
import re
import shutil

import pytest

from harness import BUILD, DEPS, FRAMEWORKS, ROOT, execute, existing

PAGES = ["tour", "out-of-memory", "advice", "memory-grows", "will-it-fit", "cluster"]
# So that two ranks start for any user, on any number of cores.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
}


def commands_of(page):
    """Each command with the lines that follow it."""
    text = (ROOT / f"docs/{page}.md").read_text()
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    return [entry.split("\n", 1) for entry in re.split(r"^\$ ", blocks, flags=re.MULTILINE)[1:]]


def pattern_of(shown):
    """`...` is any lines where it stands alone, and else any text within its line."""
    return "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.splitlines()
    )


@pytest.mark.parametrize("page", PAGES)
def test_a_page_shows_what_its_commands_print(page, tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    tools = [BUILD, existing(DEPS / "cuda13/bin"), existing(FRAMEWORKS / "cu13/bin")]
    env = {"PATH": ":".join([*map(str, tools), os.environ["PATH"]]), **OPEN_MPI}
    commands = commands_of(page)
    assert commands
    for command, shown in commands:
        result = execute("sh", "-c", f"exec 2>&1; {command}", cwd=folder, env=env)
        assert result.returncode == 0, f"$ {command}\n{result.stdout}"
        assert re.fullmatch(pattern_of(shown), result.stdout), f"$ {command}\n{result.stdout}"
