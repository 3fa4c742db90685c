"""However it was installed, gpumem does its work."""

import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest

import installing
from harness import ROOT, MiB, execute, functions, line_of, output_of, parse_report

CARRYING = ["wheel", "user", "target", "git", "tarball"]
ROUTES = [*CARRYING, "meson"]

ALLOCATE = """
import ctypes as c
def allocate(size):
    driver, context, address = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p()
    driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(c.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    assert driver.cuMemAlloc_v2(c.byref(address), c.c_size_t(size)) == 0
"""
LIBRARIES = ALLOCATE + (
    "allocate(1)\n"
    "print(*{line[line.find('/'):] for line in open('/proc/self/maps') if '.so' in line}, sep='')"
)


def assert_names_the_leak(report):
    [leak] = report["devices"][0]["leaks"]
    assert leak["bytes"] == 3 * MiB
    assert functions(leak)[:3] == ["solver::make_grid", "solver::Model<float>::load", "main"]
    lines = [line_of("sites.cpp", mark) for mark in ("make_grid", "load", "main_load")]
    assert [frame["line"] for frame in leak["stack"][:3]] == lines


@pytest.mark.parametrize("route", ROUTES)
def test_it_profiles_a_program_with_stacks(installed, route, sites, capture):
    assert_names_the_leak(installed(route).profile(capture, sites, "leak")[1])


@pytest.mark.parametrize("route", ROUTES)
def test_doctor_sees_every_route(installed, route):
    gpumem = installed(route)
    text = " ".join(output_of(gpumem.command, "doctor", "--simulate", "h100").split())
    for name in ["Linking", "dlsym", "Resolver", "CUDA runtime"]:
        assert f"{name} seen" in text
    unwinder = gpumem.private / "libunwind-gpumem.so" if route in CARRYING else "libunwind.so.8"
    assert f"libunwind ok {unwinder}" in text


@pytest.mark.parametrize("route", ROUTES)
def test_the_python_package_works_and_finds_its_own_command(installed, route, capture, tmp_path):
    gpumem = installed(route)
    ask = "from gpumem._command import command_path; print(command_path())"
    assert gpumem.run_python("-c", ask, cwd=tmp_path).stdout == f"{gpumem.command}\n"
    assert_python_sees_its_bytes(gpumem, gpumem.python, capture)


def test_a_python_package_without_its_command_looks_in_path_and_then_says_what_to_do(
    installed, tmp_path
):
    shutil.copytree(ROOT / "python/gpumem", tmp_path / "gpumem")
    ask = [sys.executable, "-c", "from gpumem._command import *; print(command_path())"]
    command = installed("tarball").command
    assert output_of(*ask, cwd=tmp_path, env={"PATH": command.parent}) == f"{command}\n"
    error = execute(*ask, cwd=tmp_path, env={"PATH": tmp_path}).stderr.splitlines()[-1]
    assert error.startswith("FileNotFoundError") and "install gpumem-profiler" in error


@pytest.mark.parametrize("route", ROUTES)
def test_pkg_config_leads_to_the_header(installed, route):
    prefix = installed(route).prefix
    env = {"PKG_CONFIG_PATH": prefix / "share/pkgconfig"}
    flags = shlex.split(output_of("pkg-config", "--cflags", "gpumem", env=env))
    included = execute("cc", *flags, "-H", "-E", "-", input="#include <gpumem/gpumem.h>\n").stderr
    header = Path(included.splitlines()[0].removeprefix(". ")).resolve()
    assert header == prefix / "include/gpumem/gpumem.h"


def python_of(version):
    pyenv = Path.home().glob(f".pyenv/versions/{version}.*/bin/python")
    for python in [*pyenv, *filter(None, [shutil.which(f"python{version}")])]:
        if execute(python, "-V").returncode == 0:
            return python
    pytest.skip(f"Python {version} is not installed")


def assert_python_sees_its_bytes(gpumem, python, capture):
    code = ALLOCATE + "import gpumem; allocate(4321); print(gpumem.get_memory_info(0)['peak'])"
    output, _ = gpumem.profile(capture, python, "-c", code, env=gpumem.env, cwd=capture.parent)
    assert output == "4321\n"


@pytest.mark.parametrize("version", ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"])
def test_one_wheel_serves_every_python(installed, version, capture):
    assert_python_sees_its_bytes(installed("target"), python_of(version), capture)


def test_the_oldest_python_installs_the_wheel_with_its_own_pip(tmp_path, capture):
    output_of(python_of("3.9"), "-m", "venv", tmp_path / "venv")
    gpumem = installing.Installation(tmp_path / "venv", tmp_path / "venv/bin/python")
    output_of(gpumem.python, "-m", "pip", "install", "--no-index", installing.package("*.whl"))
    assert_python_sees_its_bytes(gpumem, gpumem.python, capture)


@pytest.mark.parametrize("route", ["wheel", "tarball"])
def test_pytest_finds_the_plugin_by_its_entry_point(installed, route, tmp_path):
    gpumem = installed(route)
    installing.pip_install(gpumem.python, "--no-compile", f"pytest=={pytest.__version__}")
    tests = """
import pytest
@pytest.mark.gpumem_max_peak("1MiB")
def test_within(): allocate(1 << 20)
@pytest.mark.gpumem_max_peak("1MiB")
def test_over(): allocate((1 << 20) + 1)
"""
    (tmp_path / "test_memory.py").write_text(ALLOCATE + tests)
    options = ["--gpumem", "--gpumem-simulate", "h100"]
    result = gpumem.run_python("-m", "pytest", *options, cwd=tmp_path)
    assert "1 failed, 1 passed" in result.stdout, result.stdout + result.stderr
    assert "FAILED test_memory.py::test_over" in result.stdout


def test_uninstalling_the_wheel_leaves_no_file(tmp_path):
    def files():
        return {path for path in (tmp_path / "venv").rglob("*") if path.is_file()}

    python = installing.new_venv(tmp_path / "venv")
    before = files()
    installing.pip_install(python, "--no-index", installing.package("*.whl"))
    assert files() > before
    assert installing.pip(python, "uninstall", "-y", "gpumem-profiler").returncode == 0
    assert files() == before


@pytest.mark.parametrize("route", CARRYING)
def test_of_all_that_is_carried_the_program_gets_only_the_unwinder(installed, route, capture):
    gpumem = installed(route)
    # It would find them by these names, if they were on its search path.
    code = "import bz2, lzma, zlib, ctypes; ctypes.CDLL('libstdc++.so.6')" + LIBRARIES
    loaded = map(Path, gpumem.profile(capture, sys.executable, "-c", code)[0].split("\n"))
    ours = {path.name for path in loaded if gpumem.prefix in path.parents}
    simulator = {"libcuda.so.1", "libcudart.so.12", "libcudart.so.13"}
    simulator |= {"libgpumem-guard.so", "libgpumem-stand-ins.so"}
    assert ours == {"libgpumem.so", "libunwind-gpumem.so", *simulator}


def test_a_program_that_asks_for_libunwind_later_does_not_get_ours(installed, capture):
    code = ALLOCATE + "allocate(1); c.CDLL('libunwind.so.8')" + LIBRARIES
    loaded = installed("tarball").profile(capture, sys.executable, "-c", code)[0].split("\n")
    unwinders = {Path(path).name.partition(".")[0] for path in loaded if "/libunwind" in path}
    assert unwinders == {"libunwind", "libunwind-gpumem"}


@pytest.mark.parametrize("route", ["wheel", "meson"])
def test_the_unwinder_tests_addresses_without_a_pipe(installed, route, tmp_path, capture):
    gpumem = installed(route)
    flags = ["-O0", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer", "-g0"]
    program = installing.build(gpumem, tmp_path, "no_unwind_tables.c", *flags, compiler="cc")
    files = [tmp_path / f"file-{index}" for index in range(8)]
    for file in files:
        file.write_text("untouched")
    offsets, report = gpumem.profile(capture, program, *files)

    assert offsets.split() == ["0"] * len(files)
    assert {file.read_text() for file in files} == {"untouched"}
    stacks = {leak["bytes"]: functions(leak) for leak in report["devices"][0]["leaks"]}
    # glibc's backtrace would end at `allocate`.
    assert stacks[1000][:2] == ["allocate", "main"]
    assert stacks[2000][:2] == ["allocate", "far_down"]
    assert stacks[3000][:2] == ["allocate", "misleading"]


def test_the_wheels_command_adds_only_its_own_variables_to_what_the_program_inherits(
    installed, tmp_path
):
    """A launcher in Python would ignore SIGPIPE, and set LC_CTYPE in the C locale."""

    def seen_under(*launcher):
        def seen(*command):
            return output_of(
                *["env", "-i", "LANG=C", *launcher, *command],
                cwd=tmp_path,
                preexec_fn=lambda: signal.signal(signal.SIGUSR1, signal.SIG_IGN),
            ).splitlines()

        signals = seen("/bin/grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status")
        return signals, seen("/bin/ls", "/proc/self/fd"), set(seen("/usr/bin/env"))

    gpumem = installed("wheel")
    *plain, plain_variables = seen_under()
    *profiled, variables = seen_under(gpumem.command, "run", "--")
    assert profiled == plain
    assert variables > plain_variables
    added = dict(line.split("=", 1) for line in variables - plain_variables)
    others = {name for name in added if not name.startswith(("GPUMEM_", "NVTX_"))}
    assert others == {"ASAN_OPTIONS", "LD_LIBRARY_PATH", "LD_PRELOAD"}
    assert added["LD_LIBRARY_PATH"] == str(gpumem.private)


def test_the_command_ignores_a_search_path_with_other_copies_of_its_libraries(installed, tmp_path):
    gpumem = installed("tarball")
    for library in (gpumem.private / "carried").iterdir():
        (tmp_path / library.name).write_text("not a library")
    assert (tmp_path / "libstdc++.so.6").exists()
    assert "gpumem" in output_of(gpumem.command, "--version", env={"LD_LIBRARY_PATH": tmp_path})


def test_preload_paths_remedy_for_a_space_works(installed, tmp_path, capture):
    gpumem = installed("tarball")
    warning = execute(gpumem.command, "preload-path").stderr
    assert "LD_PRELOAD cannot hold this path, for the space" in warning
    env = {"HOME": tmp_path, "PATH": f"{gpumem.command.parent}:{os.defpath}"}
    output_of("sh", "-c", warning.rpartition(": ")[2], env=env)

    env = {
        "LD_PRELOAD": tmp_path / "libgpumem.so",
        "LD_LIBRARY_PATH": gpumem.private / "sim",
        "GPUMEM_SIMULATE": "h100",
        "GPUMEM_OUTPUT": capture,
    }
    loaded = output_of(sys.executable, "-c", LIBRARIES, env=env).split("\n")
    assert str(gpumem.private / "libunwind-gpumem.so") in loaded
    report = parse_report(output_of(gpumem.command, "report", capture, "--format", "json"))
    assert "ffi_call" in functions(report["devices"][0]["leaks"][0])
