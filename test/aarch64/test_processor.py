"""What is particular to AArch64: signed return addresses, guarded branches and large pages."""

import pytest
from system import HOME, LIKE_GRACE, LIKE_JETSON, PYTHONS

from harness import (
    DEPS,
    GPUMEM,
    PROGRAMS,
    ROOT,
    SHIM,
    SIM,
    SOURCES,
    MiB,
    bare_preload,
    execute,
    functions,
    line_of,
    output_of,
    profile,
    report_of,
)
from interpreters import assert_stacks_are_the_interpreters

MACHINES = pytest.mark.parametrize("machine", [LIKE_GRACE, LIKE_JETSON], ids=["grace", "jetson"])
X86_GPUMEM = ROOT / "build/gpumem"


def compile_c(folder, name, source, *options):
    (folder / f"{name}.c").write_text(source)
    output_of("cc", "-O2", *options, "-o", folder / name, folder / f"{name}.c")
    return folder / name


@MACHINES
def test_the_emulated_machine_is_what_it_is_said_to_be(tmp_path, machine):
    source = """
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
          void** record = __builtin_frame_address(0);
          printf("%d %d %d", (char)-1, getpagesize(), record[1] != __builtin_return_address(0));
        }"""
    program = compile_c(tmp_path, "facts", source)
    # A signature has 7 bits, which may all be 0.
    said = max(output_of(program, env=machine) for _ in range(4))
    assert said == ("255 65536 1" if machine is LIKE_GRACE else "255 4096 0")


@pytest.mark.parametrize(
    "command",
    [
        "g++ -O2 -mbranch-protection=none -fomit-frame-pointer",
        "g++ -O0 -mbranch-protection=pac-ret+leaf",
        "g++ -O2 -mbranch-protection=pac-ret+b-key",
        "clang++-19 -O2 -mbranch-protection=standard",
    ],
)
def test_the_shims_own_unwinder_takes_the_stack(tmp_path, command):
    program = tmp_path / "sites"
    options = ["-g", f"-I{DEPS / 'cuda13/include'}", "-static-libstdc++", "-static-libgcc"]
    output_of(
        *command.split(), *options, SOURCES / "sites.cpp", f"-L{SIM}", "-lcuda", "-o", program
    )
    # Without it, glibc's backtrace gives nothing.
    (tmp_path / "libgcc_s.so.1").write_text("no library")
    for number, machine in enumerate([LIKE_GRACE, LIKE_JETSON]):
        capture = tmp_path / f"capture{number}"
        env = bare_preload(capture, LD_LIBRARY_PATH=f"{tmp_path}:{SIM}", **machine)
        output_of(program, "leak", env=env)
        [leak] = report_of(capture)["devices"][0]["leaks"]
        lines = [line_of("sites.cpp", mark) for mark in ("make_grid", "load", "main_load")]
        assert (leak["bytes"], [frame["line"] for frame in leak["stack"][:3]]) == (3 * MiB, lines)


@MACHINES
def test_a_stack_goes_on_through_a_signals_frame(capture, machine):
    run = profile(capture, PROGRAMS / "hazards", "signal_handler", env=machine)
    [leak] = run.sound()["devices"][0]["leaks"]
    names = ["leak_seven", "signal_handler", "main"]
    assert [name for name in functions(leak) if name in names] == names


@pytest.mark.parametrize("protection", ["bti", "none"])
def test_dlsym_jumps_as_a_guarded_library_requires(tmp_path, protection):
    """With no landing pads the same library is stopped, which shows that the guard is on."""
    source = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        void* dlsym(void* handle, const char* name) {
          if (strcmp(name, "caller") == 0) return __builtin_return_address(0);
          __typeof__(dlsym)* next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
          return next(handle, name);
        }"""
    options = ["-shared", "-fPIC", "-nostartfiles", "-Wl,-z,force-bti"]
    tool = compile_c(tmp_path, "tool", source, *options, f"-mbranch-protection={protection}")
    source = """
        #include <dlfcn.h>
        int main(void) { return (unsigned long)dlsym(0, "caller") - (unsigned long)main > 100; }"""
    # qemu loses the guard when it makes up larger pages.
    env = {**LIKE_GRACE, "QEMU_PAGESIZE": 4096, "LD_PRELOAD": f"{SHIM}:{tool}"}
    result = execute(compile_c(tmp_path, "asker", source), env=env, cwd=tmp_path)
    assert result.returncode == (0 if protection == "bti" else -4), result.stderr


@pytest.mark.parametrize("version", PYTHONS)
def test_stacks_equal_each_interpreters_own(capture, version):
    python = HOME / f"python{version}/bin/python{version}"
    assert_stacks_are_the_interpreters(capture, python)


@pytest.mark.parametrize("stored", sorted(ROOT.glob("test/data/format-*")), ids=lambda p: p.name)
@pytest.mark.parametrize("form", ["json", "text"])
def test_a_capture_from_x86_gives_the_same_report(stored, form):
    here, there = (output_of(c, "report", stored, "--format", form) for c in (GPUMEM, X86_GPUMEM))
    assert here == there


def test_x86_reads_a_capture_from_here_and_names_its_frames(capture):
    output_of(PROGRAMS / "sites", "leak", env=bare_preload(capture))
    there = output_of(X86_GPUMEM, "report", capture, "--format", "json")
    assert "solver::make_grid" in there
    assert output_of(GPUMEM, "report", capture, "--format", "json") == there
