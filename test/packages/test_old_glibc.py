"""The tarball on a system that has glibc 2.28 and nothing else."""

import shutil

import pytest

import installing
from harness import MiB, execute, figures, functions, output_of, parse_report

GLIBC = ["libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"]
ENTER = 'for f in dev proc; do mount --rbind /$f "$0/$f" || exit; done; exec chroot "$0" "$@"'
GPUMEM = "/my tools/bin/gpumem"


class OldSystem:
    def __init__(self, root, installation):
        self.root, self.installation = root, installation
        [libraries] = installing.toolchain().glob("*/sysroot/lib64")
        for name in ["dev", "lib64", "proc", "tmp"]:
            (root / name).mkdir()
        (root / "lib").symlink_to("lib64")
        for library in [*libraries.glob("ld-linux*"), *(libraries / name for name in GLIBC)]:
            shutil.copy(library, root / "lib64")
        shutil.copytree(installation.prefix, root / "my tools")

    def output_of(self, *command):
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR": "/tmp"}
        return output_of("unshare", "-rm", "sh", "-c", ENTER, self.root, *command, env=env)

    def profile(self, source, *arguments):
        [compiler] = installing.toolchain().glob("bin/*-conda-linux-gnu-g++")
        flags = ["-std=c++20", "-static-libstdc++", "-static-libgcc", "-pthread", "-ldl"]
        name = installing.build(
            self.installation, self.root, source, *flags, compiler=compiler
        ).name
        run = [GPUMEM, "run", "--simulate", "h100", "-o", f"/tmp/{name}"]
        self.output_of(*run, f"/{name}", *arguments)
        report = parse_report(self.output_of(GPUMEM, "report", f"/tmp/{name}", "--format", "json"))
        assert report["reasons"] == []
        return report["devices"][0]


@pytest.fixture(scope="module")
def old(installed, tmp_path_factory):
    root = tmp_path_factory.mktemp("old")
    refusal = execute("unshare", "-rm", "mount", "--rbind", "/proc", root)
    if refusal.returncode != 0:
        pytest.skip(f"it needs a mount namespace: {refusal.stderr.strip()}")
    system = OldSystem(root, installed("tarball"))
    assert "version 2.28" in system.output_of("/lib64/libc.so.6")
    return system


def test_it_profiles_a_program_with_stacks(old):
    [leak] = old.profile("sites.cpp", "leak")["leaks"]
    assert leak["bytes"] == 3 * MiB
    assert functions(leak)[:3] == ["solver::make_grid", "solver::Model<float>::load", "main"]


def test_every_call_of_eight_threads_is_counted(old):
    _, _, *calls = figures(old.profile("threads.cpp", "/tmp/returned", 500))
    assert calls == [4000, 4000, 0, 4000]


def test_doctor_sees_every_route(old):
    text = " ".join(old.output_of(GPUMEM, "doctor", "--simulate", "h100").split())
    for name in ["Linking", "dlsym", "Resolver", "CUDA runtime"]:
        assert f"{name} seen" in text
    assert "libunwind ok" in text
