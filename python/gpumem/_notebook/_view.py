"""A cell's figures as text and as HTML."""

from __future__ import annotations

import os
from html import escape
from typing import Any, NamedTuple

from gpumem._sizes import human_size

_MOST_LINES = 5
_LONGEST_SOURCE = 100
_CELL = "padding:1px 12px 1px 0;border:0;background:none;vertical-align:top;"


class _Table(NamedTuple):
    title: str
    sides: str  # of each column: l or r, or c for code
    rows: list[list[str]]
    has_heading: bool = False


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _signed(size: int) -> str:
    return ("+" if size > 0 else "-" if size < 0 else "") + human_size(abs(size))


def _label(level: dict[str, Any]) -> str:
    return f"{level['memory']} {level['figure']}"


def _level_row(level: dict[str, Any]) -> list[str]:
    start, peak, end = level["start"], level["peak"], level["end"]
    return [
        _label(level),
        "unknown" if start is None else human_size(start),
        f"at least {human_size(level['peak_at_least'])}" if peak is None else human_size(peak),
        "" if start is None or peak is None else f"({_signed(peak - start)})",
        human_size(end),
        "" if start is None else f"({_signed(end - start)})",
    ]


def _frame_cells(frame: dict[str, Any], lead: str = "") -> list[str]:
    source, function = frame["source"] or "", frame["function"]
    place = function
    if frame["file"]:
        place = f"{os.path.basename(frame['file'])}:{frame['line'] or '?'}"
        place += "" if function in (source, "<module>") else f" in {function}"
    if len(source) > _LONGEST_SOURCE:
        source = source[: _LONGEST_SOURCE - 3] + "..."
    return [lead + place, source]


def _site_rows(site: dict[str, Any]) -> list[list[str]]:
    count, frames = site["count"], site["frames"]
    blocks = "" if count is None else f"{count:,} block{'s' * (count != 1)}"
    place = _frame_cells(frames[0]) if frames else ["(unknown sites)", ""]
    callers = [["", "", *_frame_cells(frame, "from ")] for frame in frames[1:]]
    return [[human_size(site["bytes"]), blocks, *place], *callers]


def _sites(title: str, sites: list[dict[str, Any]]) -> _Table:
    # One more line takes no more room than saying that there is one.
    shown = len(sites) if len(sites) <= _MOST_LINES + 1 else _MOST_LINES
    rows = [row for site in sites[:shown] for row in _site_rows(site)]
    if rest := sites[shown:]:
        rows.append([human_size(sum(s["bytes"] for s in rest)), "", f"{len(rest)} more lines", ""])
    return _Table(title, "rrlc", rows)


def _sentence(text: str) -> _Table:
    return _Table(text, "", [])


def _tables(figures: dict[str, Any]) -> list[_Table]:
    if not figures["levels"]:
        return [_sentence("No GPU memory was seen during this cell.")]
    heading = ["", "at the start", "peak", "", "at the end", ""]
    rows = [heading, *map(_level_row, figures["levels"])]
    held: list[_Table] = []
    left: list[_Table] = []
    pooled = {level["memory"] for level in figures["levels"] if level["figure"] == "reserved"}
    for level in figures["levels"]:
        if level["figure"] == "reserved":
            continue
        where = level["memory"] if ":" in level["memory"] else f"{level['memory']} memory"
        if level["figure"] == "total" and level["memory"] in pooled:
            # Who made the pool grow says less than who holds its blocks.
            where += ", outside the pool"
        else:
            held.append(_sites(f"At the peak of {where}:", level["at_peak"]))
        if level["left"] is None:
            left.append(_sentence(f"Left behind in {where}: not known"))
        elif level["left"]:
            total = human_size(sum(site["bytes"] for site in level["left"]))
            left.append(_sites(f"Left behind in {where}: {total}", level["left"]))
    if left and figures["raised"]:
        left.append(
            _sentence("IPython keeps the last traceback, and with it its functions' variables.")
        )
    left = left or [_sentence("It left nothing behind.")]
    return [_Table("", "lrrlrl", rows, has_heading=True), *held, *left]


def _title(figures: dict[str, Any]) -> str:
    title = f"GPU memory of {figures['cell']}"
    if figures["raised"]:
        title += f", which ended with {figures['raised']}"
    if figures["simulated"]:
        count = len(figures["caveats"])
        caveats = f", with {count} caveat{'s' * (count != 1)}" if count else ""
        title += f" (on a simulated {figures['simulated']}{caveats})"
    return title


def as_text(figures: dict[str, Any]) -> str:
    lines = [_printable(line) for line in [_title(figures), *figures["warnings"]]]
    for table in _tables(figures):
        lines += [_printable(table.title)] if table.title else []
        rows = [[_printable(text) for text in row] for row in table.rows]
        widths = [max(map(len, column)) for column in zip(*rows)]
        for row in rows:
            cells = zip(row, widths, table.sides)
            padded = (t.rjust(w) if side == "r" else t.ljust(w) for t, w, side in cells)
            lines.append(("  " + "  ".join(padded)).rstrip())
    return "\n".join(lines)


def _markup(text: str) -> str:
    return escape(_printable(text))


def _row_html(row: list[str], sides: str, tag: str) -> str:
    styles = {
        "l": "text-align:left;white-space:nowrap",
        "r": "text-align:right;white-space:nowrap",
        "c": "text-align:left;font-family:monospace",
    }
    cells = (f'<{tag} style="{_CELL}{styles[s]}">{_markup(t)}</{tag}>' for t, s in zip(row, sides))
    return f'<tr style="background:none">{"".join(cells)}</tr>'


def as_html(figures: dict[str, Any], page: str | None) -> str:
    # The classes keep MathJax from reading a source line's dollar signs.
    parts = ['<div class="gpumem tex2jax_ignore mathjax_ignore">']
    parts.append(f"<div><b>{_markup(_title(figures))}</b></div>")
    for warning in figures["warnings"]:
        style = "border-left:3px solid #d33;padding-left:8px;margin:4px 0"
        parts.append(f'<div style="{style}">{_markup(warning)}</div>')
    for table in _tables(figures):
        parts.append(f'<div style="margin-top:6px">{_markup(table.title)}</div>')
        rows = [
            _row_html(row, table.sides, "th" if table.has_heading and number == 0 else "td")
            for number, row in enumerate(table.rows)
        ]
        style = "margin:0 0 0 12px;width:auto;table-layout:auto"
        parts += [f'<table style="{style}">', *rows, "</table>"] if rows else []
    if page is None and figures["caveats"]:
        caveats = "".join(f"<li>{_markup(caveat)}</li>" for caveat in figures["caveats"])
        parts.append(f"<details><summary>Caveats</summary><ul>{caveats}</ul></details>")
    if page is not None:
        # In a sandbox, the page and the notebook cannot reach each other.
        parts.append(
            '<details open style="margin-top:8px"><summary>The page of this cell</summary>'
            '<iframe title="gpumem" sandbox="allow-scripts" style="width:100%;height:720px;'
            f'border:1px solid #8884;resize:vertical" srcdoc="{escape(page)}">'
            "</iframe></details>"
        )
    return "".join([*parts, "</div>"])
