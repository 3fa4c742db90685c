"""Unpacks Debian's packages into a folder. It needs no root, and installs nothing."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SUITE = "bookworm"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror() -> str:
    """The one that the machine's apt uses."""
    ask = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    known = subprocess.check_output(ask, text=True).split() if shutil.which("apt-get") else []
    for address in known:
        if address.endswith("/debian/"):
            return address
    sys.exit("gpumem: a build for another processor needs Debian's apt; use a Debian container")


@contextmanager
def downloaded(architecture: str, *command: str) -> Iterator[Path]:
    """The folder with what that command of apt-get fetched, as for a system that has nothing."""
    with tempfile.TemporaryDirectory() as temp:
        state, files = Path(temp), Path(temp, "archives")
        for name in ("archives", "lists", "none"):
            (state / name).mkdir()
        source = f"[signed-by={KEYRING}] {mirror()} {SUITE} main"
        (state / "sources.list").write_text(f"deb {source}\ndeb-src {source}\n")
        (state / "status").touch()
        options = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
            "APT::Update::Error-Mode": "any",
            "Debug::NoLocking": "true",
            "Dir::Cache": state,
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "none",
            "Dir::State": state,
            "Dir::State::status": state / "status",
        }
        # The machine's hooks would look after its own cache, and not this one.
        (state / "apt.conf").write_text("#clear APT::Update;\n")
        apt = ["apt-get", "-qq", "-c", str(state / "apt.conf")]
        apt += [f"-o{name}={value}" for name, value in options.items()]
        for step in (["update"], [*command, "--download-only"]):
            if subprocess.run(apt + step, cwd=files).returncode != 0:
                sys.exit(f"gpumem: apt-get {' '.join(step)} failed, for {architecture}")
        yield files


def unpack(folder: Path, architecture: str, *command: str) -> None:
    """The command is `install` for packages with all that they need, or else `download`."""
    with downloaded(architecture, *command) as files:
        for package in sorted(files.glob("*.deb")):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
