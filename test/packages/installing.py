"""Each way to install gpumem, into a folder outside the checkout."""

import functools
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness import ROOT, SOURCES, environment, execute, output_of, parse_report, words
from outside import meson_install

SYSTEM_PATH = "/usr/bin:/bin"


def package(pattern):
    found = list((ROOT / "dist").glob(pattern))
    assert len(found) == 1, f"dist/ should have one {pattern}; scripts/test --packages makes it"
    return found[0]


@functools.cache
def toolchain():
    ask = "import toolchain; print(toolchain.fetch().folder)"
    return Path(output_of(sys.executable, "-c", ask, cwd=ROOT / "package").splitlines()[-1])


def pip(python, *arguments, env=None):
    """The result of ours, acting for that Python, with time enough to compile."""
    command = words([sys.executable, "-m", "pip", "--python", python, *arguments])
    return subprocess.run(command, env=environment(env), capture_output=True, text=True)


def pip_install(python, *arguments, env=None):
    result = pip(python, "install", *arguments, env=env)
    assert result.returncode == 0, result.stdout + result.stderr


def new_venv(folder, python=sys.executable):
    output_of(python, "-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def snapshot(folder):
    """The pip URL of a repository that has the working tree, uncommitted changes included."""
    git = shutil.which("git") or pytest.skip("git is not installed")
    listed = output_of(git, "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Snapshot"]):
        output_of(git, *step, cwd=folder)
    return f"git+{folder.as_uri()}"


@dataclass
class Installation:
    prefix: Path
    python: Path
    env: dict = field(default_factory=dict)

    @property
    def command(self):
        return self.prefix / "bin/gpumem"

    @property
    def private(self):
        return self.prefix / "libexec/gpumem"

    def profile(self, capture, *command, **options):
        """The program's output and the report, once it is known that nothing was missed."""
        run = [self.command, "run", "--simulate", "h100", "-o", capture, "--"]
        result = execute(*run, *command, **options)
        assert result.returncode == 0, result.stderr
        report = parse_report((capture / "report.json").read_text())
        assert report["reasons"] == []
        return result.stdout, report

    def run_python(self, *arguments, **options):
        env = {"PYTHONPATH": "", "PATH": SYSTEM_PATH, **self.env}
        return execute(self.python, *arguments, env=env, **options)


def wheel(folder, python=sys.executable):
    python = new_venv(folder, python)
    pip_install(python, "--no-index", package("*.whl"))
    return Installation(folder, python)


def user(folder):
    python, env = Path(sys.base_prefix, "bin/python3"), {"PYTHONUSERBASE": folder}
    # Nothing is written outside the folder, so a system's Python need not be shielded.
    options = ["--user", "--break-system-packages", "--ignore-installed", "--no-index"]
    pip_install(python, *options, package("*.whl"), env=env)
    return Installation(folder, python, env)


def target(folder):
    python = new_venv(folder.parent / "venv")
    pip_install(python, "--no-index", "--target", folder, package("*.whl"))
    return Installation(folder, python, {"PYTHONPATH": folder})


def git(folder):
    """As on a machine with no compiler, no binutils and no pkg-config."""
    url = snapshot(folder.parent / "source")
    programs = folder.parent / "programs"
    programs.mkdir()
    for name in ("git", "rm", "uname"):
        (programs / name).symlink_to(shutil.which(name))
    python = new_venv(folder)
    # The wheel's tests have the optimised build, which takes twice as long.
    pip_install(
        python, "-Csetup-args=-Doptimization=0", url, env={"PATH": programs, "CUDA_HOME": "none"}
    )
    shutil.rmtree(folder.parent / "source")
    return Installation(folder, python)


def with_python_path(folder):
    python = new_venv(folder.parent / "venv")
    return Installation(folder, python, {"PYTHONPATH": folder / "share/gpumem/python"})


def tarball(folder):
    output_of("tar", "-xf", package("*.tar.gz"), "-C", folder.parent)
    with tarfile.open(package("*.tar.gz")) as archive:
        [top] = {Path(name).parts[0] for name in archive.getnames()}
    (folder.parent / top).rename(folder)
    return with_python_path(folder)


def meson(folder):
    return with_python_path(meson_install(folder))


def build(installation, folder, source, *options, compiler="c++"):
    """A test program, linked to the installed simulator only for the name libcuda.so.1."""
    program = folder / Path(source).stem
    includes = ["-I", ROOT, "-isystem", ROOT / ".deps/cuda13/include"]
    driver = installation.private / "sim/libcuda.so.1"
    output_of(compiler, "-g", *includes, "-o", program, SOURCES / source, driver, *options)
    return program
