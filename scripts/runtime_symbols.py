"""runtime_symbols.py FOLDER ARCHIVE...: names the CUDA runtime's functions in stripped libraries.

RAPIDS's wheels have the runtime linked in and are stripped, and the simulator finds that runtime's
public functions by their symbols. The linker copies the runtime's code in one piece, so the symbols
of the same release's libcudart_static.a can be put back. No byte of code or data changes.
"""

import mmap
import re
import struct
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
SYMTAB, STRTAB, LOCAL_FUNCTION = 2, 3, 2


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Runtime:
    def __init__(self, archive: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file, code = Path(folder, "cudart_static.o"), Path(folder, "code")
            output("ar", "x", "--output", folder, archive)
            output("objcopy", "-O", "binary", "-j", ".text", file, code)
            self.code = code.read_bytes()
            symbols = output("objdump", "-t", file)
            relocations = output("objdump", "-r", "-j", ".text", file)
        self.functions = [
            (name, int(start, 16), int(size, 16))
            for start, size, name in re.findall(r"(?m)^(\w+) .* F \.text\t(\w+).* (\S+)$", symbols)
        ]
        # The longest stretch in which the linker changes nothing.
        places = sorted(int(place, 16) for place in re.findall(r"(?m)^(\w{16}) ", relocations))
        before, after = max(pairwise(places), key=lambda pair: pair[1] - pair[0])
        self.landmark = slice(before + 16, after - 16)

    def offset_in(self, library: mmap.mmap) -> int | None:
        start = library.find(self.code[self.landmark]) - self.landmark.start
        copy = library[start : start + len(self.code)] if start > 0 else b""
        # The rest are addresses. In another release the code has shifted, and little is the same.
        same = sum(ours == theirs for ours, theirs in zip(self.code, copy, strict=False))
        return start if same > 0.9 * len(self.code) else None


def add_symbols(library: mmap.mmap, runtime: Runtime, offset: int) -> bytes:
    """Gives what to append: a table of symbols, its names, and all the sections' headers."""
    [table] = struct.unpack_from("<Q", library, 0x28)
    [count] = struct.unpack_from("<H", library, 0x3C)
    headers = library[table : table + count * SECTION.size]
    [(section, address)] = [
        (number, header[3] + offset - header[4])
        for number, header in enumerate(SECTION.iter_unpack(headers))
        if header[2] & 4 and 0 <= offset - header[4] < header[5]
    ]
    names, symbols = b"\0", bytes(SYMBOL.size)
    for name, start, size in runtime.functions:
        symbols += SYMBOL.pack(len(names), LOCAL_FUNCTION, 0, section, address + start, size)
        names += name.encode() + b"\0"
    names += bytes(-len(names) % 8)
    padding = bytes(-len(library) % 8)
    end = len(library) + len(padding)
    local = len(symbols) // SYMBOL.size
    headers += SECTION.pack(0, SYMTAB, 0, 0, end, len(symbols), count + 1, local, 8, SYMBOL.size)
    headers += SECTION.pack(0, STRTAB, 0, 0, end + len(symbols), len(names), 0, 0, 1, 0)
    struct.pack_into("<Q", library, 0x28, end + len(symbols) + len(names))
    struct.pack_into("<H", library, 0x3C, count + 2)
    return padding + symbols + names + headers


def main(folder: Path, archives: list[Path]) -> None:
    runtimes = [Runtime(archive) for archive in archives]
    for path in folder.rglob("*.so"):
        if " dlvsym" not in output("nm", "-Du", path) or output("nm", path):
            continue
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as library:
            for runtime in runtimes:
                if offset := runtime.offset_in(library):
                    file.seek(0, 2)
                    file.write(add_symbols(library, runtime, offset))
                    break
            else:
                sys.exit(f"{path} has a CUDA runtime that is none of those given")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(archive) for archive in sys.argv[2:]])
