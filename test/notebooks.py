"""Notebooks, run by Jupyter's own client in a kernel that `gpumem kernel` installed."""

import json
from collections import Counter
from dataclasses import dataclass

from harness import FRAMEWORKS, GPUMEM, ROOT, existing, output_of

PYTHON = FRAMEWORKS / "notebook/bin/python"


@dataclass
class Cell:
    source: str
    number: int
    status: str
    outputs: list

    def shown(self, kind="text/plain"):
        [output] = self._of_magic()
        return "".join(output["data"][kind])

    def _of_magic(self):
        return [output for output in self.outputs if "gpumem" in output.get("metadata", {})]

    @property
    def is_measured(self):
        return bool(self._of_magic())

    @property
    def figures(self):
        [output] = self._of_magic()
        return output["metadata"]["gpumem"]

    def level(self, figure, memory="GPU:0"):
        levels = self.figures["levels"]
        [level] = [one for one in levels if (one["memory"], one["figure"]) == (memory, figure)]
        return level

    def span(self, figure, memory="GPU:0"):
        return [self.level(figure, memory)[key] for key in ("start", "peak", "end")]

    def lines(self, figure, which="left", memory="GPU:0"):
        """The bytes, by the innermost frame."""
        lines = Counter()
        for site in self.level(figure, memory)[which]:
            frame = site["frames"][0]
            lines[frame["file"], frame["line"], frame["source"]] += site["bytes"]
        return dict(lines)

    def printed(self, stream="stdout"):
        return "".join("".join(one["text"]) for one in self.outputs if one.get("name") == stream)

    def output(self, kind):
        [output] = [output for output in self.outputs if output["output_type"] == kind]
        return output


class Jupyter:
    def __init__(self, folder):
        self.folder = folder
        (folder / "tmp").mkdir()
        self.env = {"HOME": folder, "TMPDIR": folder / "tmp"}

    def install(self, *options):
        output_of(GPUMEM, "kernel", "--python", existing(PYTHON), *options, env=self.env)

    def run(self, kernel, cells, **env):
        """Takes the cells' sources by name, and gives the cells by name."""
        file = self.folder / "notebook.ipynb"
        output_of(
            *[existing(PYTHON), ROOT / "test/frameworks/programs/run_notebook.py", kernel, file],
            input=json.dumps(list(cells.values())),
            env={**self.env, **env},
            cwd=self.folder,
        )
        return {
            name: Cell(source, cell["execution_count"], cell["metadata"]["status"], cell["outputs"])
            for (name, source), cell in zip(cells.items(), json.loads(file.read_text())["cells"])
        }
