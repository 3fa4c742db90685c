"""The `%%gpumem` magic of IPython and Jupyter."""

from __future__ import annotations

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

from gpumem._command import command_path
from gpumem._notebook import _figures, _view
from gpumem._shim import is_profiled

_HEADER = re.compile(r"%%gpumem(?:\s+(.*?))?\s*")


def _remedy(shell: Any) -> str:
    try:
        gpumem = str(command_path())
    except FileNotFoundError as error:
        return str(error)
    if hasattr(shell, "kernel"):
        words = [gpumem, "kernel", "--python", sys.executable]
        return (
            "this kernel was started without gpumem, so it cannot measure a cell. Run this in a "
            f"cell to install one that can:\n\n    !{shlex.join(words)}\n\n"
            "Without a GPU, add --simulate h100. Then change the notebook's kernel to that one."
        )
    words = [gpumem, "run", "--", sys.executable, "-m", "IPython"]
    return (
        "IPython was started without gpumem, so it cannot measure a cell. Start it like this:\n\n"
        f"    {shlex.join(words)}\n\nWithout a GPU, put --simulate h100 after run."
    )


@magics_class
class CellMeter(Magics):
    """The magic does not run the cell. It stands in the place of its first line, and IPython runs
    it as any other: with its line numbers, its result, its traceback and top-level `await`.
    """

    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        # Another magic may run a cell within a cell.
        self._depth = 0
        self._begun: dict[int, tuple[int, Any]] = {}
        self._inner: dict[str, str] = {}

    def rewrite(self, lines: list[str]) -> list[str]:
        if not lines or not (header := _HEADER.fullmatch(lines[0])):
            return lines
        body = lines[1:]
        if "".join(body).lstrip().startswith("%%"):
            body = self.shell.transform_cell("".join(body)).splitlines(keepends=True)
        return [f"get_ipython().run_line_magic('gpumem', {header[1] or ''!r})\n", *body]

    @magic_arguments()
    @argument("--no-page", action="store_true", help="Show the figures without the page.")
    @argument("--html", metavar="FILE", help="Also write the page to FILE.")
    @line_cell_magic
    def gpumem(self, line: str, cell: str | None = None) -> None:
        """Show a cell's peak GPU memory, what it left behind, and its page."""
        if cell is not None:  # by run_cell_magic, as in a notebook that was saved as a script
            self.shell.run_cell(f"%%gpumem {line}\n{cell}").raise_error()
            return
        try:
            options = self.gpumem.parser.parse_args(shlex.split(line))
        except ValueError as error:
            raise UsageError(f"%%gpumem {line}: {error}") from None
        if options.html is not None:
            options.html = Path(os.path.expanduser(options.html)).absolute()
            if options.html.is_dir() or not options.html.parent.is_dir():
                raise UsageError(f"--html: cannot write {options.html}; name a file in a folder")
        if is_profiled():
            self._begun.setdefault(self._depth, (_figures.mark(), options))
        else:
            print(f"gpumem: {_remedy(self.shell)}", file=sys.stderr)

    def pre_run_cell(self, info: Any) -> None:
        if self._depth > 0:
            code = self.shell.transform_cell(info.raw_cell)
            file = self.shell.compile.get_code_name(info.raw_cell, code, self.shell.execution_count)
            self._inner.setdefault(file, f"<inner cell {len(self._inner) + 1}>")
        self._depth += 1

    def post_run_cell(self, result: Any) -> None:
        # An empty cell has only this event.
        if result is not None and result.info is not None and not result.info.raw_cell.strip():
            return
        begun = self._begun.pop(self._depth, None)
        self._depth = max(self._depth - 1, 0)
        if begun is None:
            return
        start, options = begun
        try:
            self._show(start, options, result)
        except KeyboardInterrupt:
            print("gpumem: interrupted before it had the cell's figures", file=sys.stderr)
        except (OSError, RuntimeError) as error:
            print(f"gpumem: {error}", file=sys.stderr)

    def _show(self, start: int, options: Any, result: Any) -> None:
        end = _figures.mark()
        cells = _figures.cells_of(self.shell, self._inner)
        number = len(self.shell.history_manager.input_hist_raw) - 1
        wants_page = options.html is not None or not options.no_page
        figures = _figures.ask(cells, f"In [{number}]", start, end, wants_page)
        page = figures.pop("page", None)
        error = None if result is None else result.error_in_exec
        figures["raised"] = None if error is None else type(error).__name__
        shown = {
            "text/plain": _view.as_text(figures),
            "text/html": _view.as_html(figures, None if options.no_page else page),
        }
        display(shown, raw=True, metadata={"gpumem": figures})
        if options.html is not None and page is not None:
            options.html.write_text(page, encoding="utf-8")


def load(shell: Any) -> None:
    if not hasattr(shell.compile, "format_code_name"):
        raise UsageError("gpumem cannot name the cells of this IPython; install 8.18 or later")
    unload(shell)
    meter = CellMeter(shell)
    shell.register_magics(meter)
    shell.input_transformers_cleanup.append(meter.rewrite)
    shell.events.register("pre_run_cell", meter.pre_run_cell)
    shell.events.register("post_run_cell", meter.post_run_cell)
    if not is_profiled():
        print(f"gpumem: {_remedy(shell)}", file=sys.stderr)


def unload(shell: Any) -> None:
    if (meter := shell.magics_manager.registry.pop(CellMeter.__name__, None)) is None:
        return
    shell.input_transformers_cleanup.remove(meter.rewrite)
    shell.events.unregister("pre_run_cell", meter.pre_run_cell)
    shell.events.unregister("post_run_cell", meter.post_run_cell)
    for magics in shell.magics_manager.magics.values():
        magics.pop("gpumem", None)
