"""Sizes and devices, as users type them and read them."""

from __future__ import annotations

import re
from fractions import Fraction

_SIZE = re.compile(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*(?:([kmgtp])(i?))?(b?)\s*", re.IGNORECASE)
_DEVICE = re.compile(r"/?(?:(?:job|replica|task):[^/]*/)*(?:device:)?(?:(?:gpu|cuda):)?([0-9]+)")


def parse_size(size: object) -> int:
    """As the command does: GB is decimal; GiB and a bare G are binary."""
    if found := _SIZE.fullmatch(str(size)):
        digits, prefix, i, b = found.groups()
        number = Fraction(digits.removesuffix("."))
        if prefix:
            base = 1000 if b and not i else 1024
            return int(number * base ** ("kmgtp".index(prefix.lower()) + 1))
        if number.denominator == 1:
            return int(number)
    raise ValueError(f"{size!r} is not a size; write it like 1048576, 512MiB, 1.5GiB or 2GB")


def parse_device(device: object) -> str:
    if found := _DEVICE.fullmatch("".join(str(device).lower().split())):
        return f"GPU:{int(found[1])}"
    raise ValueError(f"{device!r} is not a GPU; write it like GPU:0 or cuda:0")


def human_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 5)
    value = size / 1024**power
    # Only an exact figure goes without decimals.
    decimals = 0 if size % 1024**power == 0 else 2 if value < 10 else 1
    return f"{value:.{decimals}f} {['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}"


def both_sizes(first: int, second: int) -> tuple[str, str]:
    """In bytes, if they would read the same."""
    if human_size(first) != human_size(second) and abs(first - second) * 200 > max(first, second):
        return human_size(first), human_size(second)
    return f"{first:,} bytes", f"{second:,} bytes"
