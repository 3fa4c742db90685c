"""The per-test baseline: a JSON file with one line for each test."""

from __future__ import annotations

import json
import os
import re
import secrets
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

from gpumem._sizes import both_sizes, human_size, parse_device, parse_size
from gpumem.pytest_plugin._measure import Figures

SCHEMA = "gpumem.test-baseline/1"
_LARGEST_FILE = 256 << 20

# "GPU:0 peak", "GPU:0 in_use" or "leaked", to bytes.
Entry = dict[str, int]


def entry_of(figures: Figures) -> Entry:
    entry = {}
    for device, rise in figures["devices"].items():
        # What a pool takes from the driver depends on what earlier tests left in its cache.
        if in_use := rise["in_use"]:
            entry[f"{device} in_use"] = in_use
        else:
            entry[f"{device} peak"] = rise["peak"]
    return {**entry, "leaked": figures["leaked"]} if entry or figures["leaked"] else {}


@dataclass
class Tolerance:
    size: int = 0
    share: Fraction = Fraction(0)

    @staticmethod
    def parse(text: str) -> Tolerance:
        if found := re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*%\s*", text):
            return Tolerance(share=Fraction(found[1]) / 100)
        return Tolerance(size=parse_size(text))


def compare(before: Entry, now: Entry, tolerance: Tolerance) -> list[str]:
    """What is wrong; nothing if the test passes."""
    problems = []
    for name in dict.fromkeys([*before, *now]):
        old, new = before.get(name, 0), now.get(name, 0)
        if name not in now and name != "leaked":
            problems.append(f"cannot judge: the baseline has {name}, and this run has none")
        elif new > old + tolerance.size + old * tolerance.share:
            was, became = both_sizes(old, new)
            problems.append(f"{name} rose {human_size(new - old)}, from {was} to {became}")
    return problems


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} appears twice")
        members[key] = value
    return members


def _read_entry(test: str, members: object) -> Entry:
    if not isinstance(members, dict):
        raise ValueError(f"{test!r}: its figures should be an object")
    pairs = []
    for key, size in members.items():
        device, _, figure = " ".join(key.lower().split()).rpartition(" ")
        try:
            if (figure, bool(device)) not in [("peak", True), ("in_use", True), ("leaked", False)]:
                raise ValueError(
                    "unknown key; write it like 'GPU:0 peak', 'GPU:0 in_use' or 'leaked'"
                )
            pairs.append(
                (f"{parse_device(device)} {figure}" if device else figure, parse_size(size))
            )
        except ValueError as error:
            raise ValueError(f"{test!r}: {key!r}: {error}") from None
    return _without_repeats(pairs)


@dataclass
class Baseline:
    simulated: bool
    tests: dict[str, Entry] = field(default_factory=dict)

    @staticmethod
    def read(path: Path) -> Baseline:
        """Raises OSError, or ValueError with the place and the cause."""
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise ValueError(f"it is larger than {human_size(_LARGEST_FILE)}")
        try:
            document = json.loads(data, object_pairs_hook=_without_repeats)
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise ValueError(f"it is not valid JSON: {error}") from None
        except RecursionError:
            raise ValueError("it nests too deeply") from None
        schema = document.get("schema") if isinstance(document, dict) else None
        if schema != SCHEMA:
            raise ValueError(f"its schema is {schema!r}, and this gpumem reads {SCHEMA}")
        kinds = {"schema": str, "simulated": bool, "tests": dict}
        for key in [*document, *kinds]:
            if key not in kinds:
                raise ValueError(f"unknown key {key!r}; the keys are {', '.join(kinds)}")
            if not isinstance(document.get(key), kinds[key]):
                raise ValueError(f"{key!r} is missing or of the wrong type")
        tests = {test: _read_entry(test, entry) for test, entry in document["tests"].items()}
        return Baseline(document["simulated"], tests)

    def write(self, path: Path) -> None:
        """Replaces the file in one step."""
        lines = [f"    {json.dumps(t)}: {json.dumps(self.tests[t])}" for t in sorted(self.tests)]
        head = f'{{\n  "schema": "{SCHEMA}",\n  "simulated": {json.dumps(self.simulated)},\n'
        path = path.resolve()
        part = path.with_name(f".gpumem-{secrets.token_hex(6)}.part")
        try:
            part.write_text(head + '  "tests": {\n' + ",\n".join(lines) + "\n  }\n}\n")
            if path.exists():
                part.chmod(path.stat().st_mode & 0o777)
            os.replace(part, path)
        finally:
            part.unlink(missing_ok=True)
