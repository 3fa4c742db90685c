"""The shim changes nothing in the program."""

import re
import shutil
import sys

import pytest

from harness import (
    DEPS,
    PROGRAMS,
    ROOT,
    SCRIPT,
    SHIM,
    SIM,
    SOURCES,
    bare_preload,
    by_device,
    driver_folder,
    execute,
    exports,
    figures,
    output_of,
    profile,
    report_of,
)

PLUGIN = PROGRAMS / "libplugin.so"
INTERPOSER = PROGRAMS / "libinterposer.so"


def assert_unchanged(tmp_path, *command, env=None):
    """Same status and output, bare and under `run`, and the bare preload leaves no file."""
    env = env or {}
    plain = execute(*command, env=env)
    preload = f"{SHIM}:{env.get('LD_PRELOAD', '')}"
    bare = execute(*command, env={**env, "LD_PRELOAD": preload, "GPUMEM_OUTPUT": tmp_path / "bare"})
    assert (bare.returncode, bare.stdout, bare.stderr) == (
        plain.returncode,
        plain.stdout,
        plain.stderr,
    )
    assert not (tmp_path / "bare").exists()
    run = profile(tmp_path / "capture", *command, gpu=None, env=env)
    assert (run.status, run.stdout) == (plain.returncode, plain.stdout)
    return plain.stdout


@pytest.mark.parametrize(
    "library",
    [SHIM, SIM / "libcuda.so.1", SIM / "libcudart.so.12", SIM / "libcudart.so.13"],
    ids=lambda path: path.name,
)
def test_a_preloaded_library_needs_only_glibc(library):
    needed = re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", library))
    assert needed
    assert [n for n in needed if not re.match(r"(lib(c|m|dl|pthread)\.so|ld-linux)", n)] == []


def test_the_shim_exports_only_its_hooks():
    pools = "_ZN3c10(27report|.*roundup_power2)|_ZN3tsl12BFCAllocator|_ZN3rmm|ggml_backend_.*alloc_"
    others = {name for name in exports(SHIM) if not re.match(f"cu[A-Z]|{pools}", name)}
    ours = {"gpumem_api", "InitializeInjectionNvtx2", "__asan_default_options"}
    ours |= {"__gmon_start__"} if output_of("uname", "-m") == "aarch64\n" else set()
    forms = {"execl", "execle", "execlp", "execv", "execve", "execveat", "execvp", "execvpe"}
    starts = {"fexecve", "posix_spawn", "posix_spawnp", "system", "popen", "pthread_create"}
    assert others == {"dlsym", "dlclose", "getenv", "_exit", "_Exit"} | ours | forms | starts


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shell_pipeline(tmp_path, shell):
    line = "seq 1000 | sort -rn | head -2 | tr 0-9 a-j; ls /proc/self/fd; echo oops >&2; exit 3"
    assert assert_unchanged(tmp_path, shell, "-c", line).startswith("baaa\njjj\n")


@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"])
def test_python(tmp_path, python):
    if not shutil.which(python):
        pytest.skip(f"{python} is not installed")
    code = """if True:
        import ctypes, multiprocessing, threading, time
        def spin():
            while True:
                time.sleep(0.001)
        threading.Thread(target=spin, daemon=True).start()
        print(ctypes.CDLL("libc.so.6").abs(-4), hasattr(ctypes.CDLL(None), "cuInit"))
        print(multiprocessing.get_context("spawn").Pool(2).map(abs, [-1, -2]))
    """
    assert assert_unchanged(tmp_path, python, "-c", code) == "4 False\n[1, 2]\n"


def test_a_user_of_rtld_next(tmp_path):
    printed = assert_unchanged(tmp_path, PROGRAMS / "host", env={"LD_PRELOAD": INTERPOSER})
    assert printed == "wrapped: done\n"


def test_a_plugin_finds_its_own_symbols(tmp_path):
    printed = assert_unchanged(tmp_path, PROGRAMS / "host", "local", PLUGIN, "find_own_symbol")
    assert printed == "marker 42\ndone\n"


def test_pthread_exit_unwinds_a_cpp_frame_in_a_c_program(tmp_path, capture):
    command = [PROGRAMS / "host", "local", PLUGIN, "exit_thread"]
    assert assert_unchanged(tmp_path, *command) == "unwound\ndone\n"
    recording = profile(
        tmp_path / "recording", command[0], "local", PLUGIN, "allocate_once", *command[1:]
    )
    assert (recording.status, recording.stdout) == (0, "unwound\ndone\n")


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sanitized_program(tmp_path, capture, sanitizer):
    program = tmp_path / "threads"
    include = [f"-I{ROOT}", f"-I{DEPS / 'cuda13/include'}", f"-L{SIM}"]
    source = SOURCES / "threads.cpp"
    output_of("g++", f"-fsanitize={sanitizer}", *include, source, "-lcuda", "-o", program)
    # ThreadSanitizer cannot start under the widest address randomisation.
    command = ["setarch", "-R", program, tmp_path / "counts", 3000]
    plain = execute(*command, env={"LD_LIBRARY_PATH": SIM})
    bare = execute(*command, env=bare_preload(tmp_path / "bare"))
    assert (bare.returncode, bare.stderr) == (plain.returncode, plain.stderr) == (0, "")
    run = profile(capture, *command)
    assert "Sanitizer" not in run.stderr
    for report in (run.sound(), report_of(tmp_path / "bare")):
        assert by_device(report, "allocations") == {"GPU:0": 8 * 3000}


def test_another_tools_hooks_still_run_and_nothing_counts_twice(capture):
    script = ["device", 0, "alloc", 700, "alloc", 50, "free"]
    env = {"LD_PRELOAD": INTERPOSER, "LD_LIBRARY_PATH": SIM}
    run = execute(SCRIPT, *script, env=bare_preload(capture, LD_PRELOAD=f"{SHIM}:{INTERPOSER}"))
    assert run.stdout == output_of(SCRIPT, *script, env=env)
    assert run.stdout == "allocating 700\nallocating 50\nwrapped: freeing\n"
    report = report_of(capture)
    assert (report["reasons"], figures(report["devices"][0])) == ([], [700, 750, 2, 1, 0, 0])


def test_dlsym_finds_only_what_the_driver_has(tmp_path):
    env = {"LD_LIBRARY_PATH": driver_folder(tmp_path, "bare")}
    names = [
        "cuMemAlloc_v2",
        "cuMemAllocAsync",
        "cuGetProcAddress_v2",
        "cuMemAlloc_v9",
        "cudnnCreate",
    ]
    printed = assert_unchanged(tmp_path, PROGRAMS / "routes", "probe", *names, env=env)
    assert printed.count("found") == printed.count("cuMemAlloc_v2 found, no error") == 4


def test_calls_before_main_and_after_it(gpu):
    library = PROGRAMS / "libearly_and_late.so"
    run = gpu.profile("sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:{library}" exec {PROGRAMS / "host"}')
    if not gpu.simulated and run.status == 99:
        pytest.skip("this driver has shut down by the time that libraries' destructors run")
    assert figures(run.sound()["devices"][0]) == [2000, 2100, 2, 1, 0, 0]


def test_calls_on_a_tiny_stack_and_from_an_exiting_thread(capture):
    run = profile(capture, PROGRAMS / "host", *["local", PLUGIN, "allocate_on_tiny_stack"] * 3)
    assert figures(run.sound()["devices"][0]) == [63, 63, 6, 0, 0, 6]


def test_a_library_whose_own_loader_has_the_drivers_names(capture):
    command = [PROGRAMS / "host", "local", PROGRAMS / "libown_loader.so", "allocate_once"]
    plain = output_of(*command, env={"LD_LIBRARY_PATH": SIM})
    assert output_of(*command, env=bare_preload(capture)) == plain == "0 0 0 0\ndone\n"
    report = report_of(capture)
    assert (report["reasons"], by_device(report, "peak")) == ([], {"GPU:0": 5000})


def test_another_tools_dlsym_still_answers(tmp_path):
    code = """if True:
        import ctypes as c
        version = c.c_int()
        c.CDLL("libcuda.so.1").cuDriverGetVersion(c.byref(version))
        print(version.value, hasattr(c.CDLL(None), "cuInit"))
    """
    env = {"LD_LIBRARY_PATH": SIM, "LD_PRELOAD": PROGRAMS / "libdlsym_tool.so"}
    # The driver is local, so the process as a whole has no cuInit.
    assert assert_unchanged(tmp_path, sys.executable, "-c", code, env=env) == "4242 False\n"
