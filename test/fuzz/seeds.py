"""seeds.py FOLDER: makes the fuzzers' first inputs, of the stored files and a few short runs."""

import re
import runpy
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[2]
BUILD, DATA = ROOT / "build", ROOT / "test/data"
RUNS = [
    "alloc 900 hand_out 40 try 1099511627776 take_back free managed 9",
    "push step push a alloc 5 pop pop " * 8 + "device 1 pool 7 launch k",
    "alloc 5 launch k exec device 0 alloc 6 kill 9",
]


def capture_input(folder, mends):
    parts = [bytes([mends])]
    for summary in sorted(folder.glob("*.summary")):
        content = summary.read_bytes()
        used = struct.unpack_from("Q", content, 16)[0] >> 8
        parts += [b"@fileS", content[:used]]
        for log in sorted(folder.glob(f"{summary.stem}.*.log")):
            content = log.read_bytes()
            parts += [b"@fileL", content[: 24 + struct.unpack_from("I", content, 16)[0]]]
    return b"".join(parts)


def write_snapshots(folder):
    hand = SimpleNamespace(**runpy.run_path(str(ROOT / "test/hand_snapshots.py")))
    values = [hand.whole(), hand.expandable(), hand.leaking(), hand.refused(30 << 20, 5)]
    for number, value in enumerate(values):
        hand.save(folder / f"whole-{number}", value)
        hand.save(folder / f"partial-{number}", hand.without_start(value, 3), protocol=2)


def main(folder):
    for name in ("capture", "document", "shared", "snapshot"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for kept in DATA.glob("format-[2-9]*"):
        # Reading the names in this machine's own libc would take most of the time.
        seed = capture_input(kept, 1).replace(b"/usr/lib/", b"/no/such/")
        (folder / "capture" / kept.name).write_bytes(seed)
    for number, words in enumerate(RUNS):
        with tempfile.TemporaryDirectory() as capture:
            run = [BUILD / "gpumem", "run", "--simulate", "t4x2", "-o", capture, "--stacks", "none"]
            run += [
                "--log-placement",
                BUILD / "test/programs/script",
                "device",
                "0",
                *words.split(),
            ]
            subprocess.run(run, capture_output=True)
            shutil.copy(Path(capture, "report.json"), folder / f"document/report-{number}")
            compact = ["--format", "compact", "-o", folder / f"document/compact-{number}"]
            subprocess.run([BUILD / "gpumem", "report", capture, *compact], check=True)
            (folder / f"capture/packed-{number}").write_bytes(capture_input(Path(capture), 0))
        with tempfile.TemporaryDirectory() as capture:
            env = {"LD_PRELOAD": BUILD / "shim/libgpumem.so", "LD_LIBRARY_PATH": BUILD / "sim"}
            env |= {"GPUMEM_SIMULATE": "t4x2", "GPUMEM_OUTPUT": capture, "GPUMEM_STACKS": "none"}
            subprocess.run(run[9:], env={**env, "GPUMEM_LOG_PLACEMENT": "/dev/null"})
            (folder / f"capture/plain-{number}").write_bytes(capture_input(Path(capture), 1))

    for file in [*DATA.glob("*/*.json"), *DATA.glob("*/*.yaml")]:
        if file.stat().st_size < 16_000:
            # A file without a checksum is believed, so a mutation of it is read to its end.
            content = re.sub(rb',\s*"checksum": "\w+"', b"", file.read_bytes())
            (folder / "document" / f"{file.parent.name}-{file.name}").write_bytes(content)
    for page in ("gates", "estimate"):
        text = (ROOT / f"docs/{page}.md").read_text()
        for number, example in enumerate(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)):
            (folder / f"document/{page}-{number}").write_text(example)
    for offset in (8, 36, 44, 4160, 8448, 16640, 16768, 20864):
        (folder / f"shared/{offset}").write_bytes(struct.pack(">HHB", 0, offset, 4) + b"\1\0\0\0")
    write_snapshots(folder / "snapshot")
    # Inputs that once showed a fault.
    for found in Path(__file__).with_name("found").glob("*/*"):
        shutil.copy(found, folder / found.parent.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
