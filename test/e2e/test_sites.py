"""Who holds the memory: stacks, their names, leaks and libraries."""

import os
import re
import shutil
import sys

import pytest

from harness import (
    DEPS,
    GPUMEM,
    PROGRAMS,
    SCRIPT,
    SIM,
    SOURCES,
    MiB,
    bare_preload,
    execute,
    findings,
    functions,
    kinds,
    line_of,
    output_of,
    profile,
    report_of,
    sizes,
    text_of,
)

SITES = PROGRAMS / "sites"
FIRST, OTHER = PROGRAMS / "libfirst_plugin.so", PROGRAMS / "libother_plugin.so"


def places(site, count):
    """Function, file name and line of its innermost frames."""
    frames = zip(functions(site), site["stack"][:count])
    return [(name, os.path.basename(frame["file"]), frame["line"]) for name, frame in frames]


def at(function, mark, source="sites.cpp"):
    return (function, source, line_of(source, mark))


WEIGHTS = [
    at("solver::make_grid", "make_grid"),
    at("solver::Model<float>::load", "load"),
    at("main", "main_load"),
]


def build(folder, *options, compiler="g++"):
    program = folder / "sites"
    headers = f"-I{DEPS / 'cuda13/include'}"
    output_of(
        compiler, *options, headers, SOURCES / "sites.cpp", f"-L{SIM}", "-lcuda", "-o", program
    )
    return program


def leak_in(report):
    [leak] = report["devices"][0]["leaks"]
    return leak


def test_a_spike_has_its_exact_size_function_file_and_line(gpu):
    run = gpu.profile(SITES, "spike")
    [device] = run.sound()["devices"]
    spike, weights = device["at_peak"]
    assert (spike["bytes"], spike["count"], spike["library"]) == (4096 * MiB, 1, "sites")
    assert places(spike, 2) == [at("solver::spike", "spike"), at("main", "main_spike")]
    assert spike["stack"][0]["function"] == "solver::spike(unsigned long)"
    assert (weights["bytes"], places(weights, 3)) == (3 * MiB, WEIGHTS)
    assert device["leaks"] == []

    where = f"solver::spike at sites.cpp:{line_of('sites.cpp', 'spike')}"
    assert f"4 GiB from {where}" in run.stderr
    assert any("4 GiB" in line and where in line for line in text_of(run.capture).splitlines()[:15])


@pytest.mark.parametrize("ending", ["leak", "teardown"])
def test_a_block_that_the_program_never_freed_is_a_leak(gpu, ending):
    run = gpu.profile(SITES, ending)
    assert run.sound()["devices"][0]["current"] == (3 * MiB if ending == "leak" else 0)
    assert (leak_in(run.report)["bytes"], places(leak_in(run.report), 3)) == (3 * MiB, WEIGHTS)
    assert "LEAKED 3 MiB" in run.stderr


def test_a_killed_program_has_holders_and_no_leaks(capture):
    script = ["device", 0, "alloc", 50, "alloc", 700, "free", "kill", 9]
    [device] = profile(capture, SCRIPT, *script).report["devices"]
    assert (sizes(device["at_peak"]), device["leaks"], sizes(device["at_end"])) == (
        [750],
        None,
        [50],
    )


@pytest.mark.parametrize("loads", [1, 300], ids=["apart", "at one address"])
def test_unloaded_plugins_keep_their_names(gpu, loads):
    run = gpu.profile(SITES, "plugins", *[FIRST, "borrow"] * loads, OTHER, "leak", FIRST, "borrow")
    leak = leak_in(run.sound())
    assert (leak["bytes"], leak["library"]) == (512 * MiB, OTHER.name)
    assert places(leak, 1) == [at("other_cache", "plugin", "late_plugin.c")]
    assert functions(leak)[:4] == ["other_cache", "leak", "call_plugin", "main"]

    libraries = {entry["library"]: entry for entry in run.report["devices"][0]["libraries"]}
    assert {name: (e["at_peak"], e["peak"], e["leaked"]) for name, e in libraries.items()} == {
        FIRST.name: (512 * MiB, 512 * MiB, 0),
        OTHER.name: (512 * MiB, 512 * MiB, 512 * MiB),
        "sites": (3 * MiB, 3 * MiB, 0),
    }
    assert functions(libraries[FIRST.name]["largest"])[:3] == [
        "first_cache",
        "borrow",
        "call_plugin",
    ]
    assert re.search(rf"{OTHER.name} .* other_cache at late_plugin.c", text_of(run.capture))


def test_a_plugin_that_is_loaded_by_a_relative_path(tmp_path, capture):
    shutil.copy(FIRST, tmp_path)
    env = bare_preload(capture)
    output_of(SITES, "plugins", f"./{FIRST.name}", "leak", env=env, cwd=tmp_path)
    assert functions(leak_in(report_of(capture)))[0] == "first_cache"


@pytest.mark.parametrize("debug", [["-g"], []], ids=["debug", "symbols"])
def test_the_library_is_the_one_that_asked_and_not_the_runtime(gpu, debug):
    run = gpu.profile(gpu.build("sim/one_allocation.cu", *debug))
    site = run.sound()["devices"][0]["at_peak"][0]
    assert (site["library"], functions(site)[0]) == ("one_allocation", "main")


def test_a_very_deep_stack_keeps_its_inner_end(capture):
    leak = leak_in(profile(capture, SITES, "deep").sound())
    assert places(leak, 1) == [at("descend", "descend")]
    assert 100 < len(leak["stack"]) <= 128


@pytest.mark.parametrize(
    ("compiler", "options"),
    [
        ("g++", ["-O0", "-g", "-no-pie"]),
        ("g++", ["-O2", "-gdwarf-4", "-Wl,--build-id=none"]),
        ("g++", ["-O2", "-g", "-flto", "-gz"]),
        # The first is the only name that `scripts/setup --fuzz` gives it.
        ("clang++-19" if shutil.which("clang++-19") else "clang++", ["-O2", "-g"]),
    ],
)
def test_names_from_other_builds(tmp_path, capture, compiler, options):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    leak = leak_in(profile(capture, build(tmp_path, *options, compiler=compiler), "leak").sound())
    assert [place[1:] for place in places(leak, 3)] == [place[1:] for place in WEIGHTS]
    assert [name.split("::")[-1] for name in functions(leak)[:3]] == ["make_grid", "load", "main"]


def test_stripped_code_gives_offsets_until_its_debug_file_is_found(tmp_path, capture):
    program, debug = tmp_path / "sites", tmp_path / "elsewhere/sites.debug"
    debug.parent.mkdir()
    output_of("objcopy", "--only-keep-debug", SITES, debug)
    output_of("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", SITES, program)
    frame = leak_in(profile(capture, program, "leak").sound())["stack"][0]
    assert (frame["file"], frame["line"]) == (None, None)
    offset = re.fullmatch(r"sites\+(0x[0-9a-f]+)", frame["function"])[1]
    line = line_of("sites.cpp", "make_grid")
    assert f"sites.cpp:{line}" in output_of("addr2line", "-e", SITES, offset)

    by_id = shutil.copytree(capture, tmp_path / "by-id")
    debug = debug.rename(tmp_path / debug.name)
    assert places(leak_in(report_of(capture)), 3) == WEIGHTS

    build_id = re.search(r"Build ID: (\w\w)(\w+)", output_of("readelf", "-n", program))
    store = tmp_path / "store/.build-id" / build_id[1]
    store.mkdir(parents=True)
    debug.rename(store / f"{build_id[2]}.debug")
    program.unlink()
    output_of(GPUMEM, "report", by_id, env={"GPUMEM_SYMBOL_PATH": tmp_path / "store"})
    assert places(leak_in(report_of(by_id)), 3) == WEIGHTS


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_rebuilt_program_gives_no_wrong_names(tmp_path, capture, build_id):
    program = build(tmp_path, "-g", f"-Wl,--build-id={build_id}")
    output_of(program, "leak", env=bare_preload(capture))
    build(tmp_path, "-g", "-Dmake_grid=make_gold", f"-Wl,--build-id={build_id}")
    report = report_of(capture)
    assert functions(leak_in(report))[0].startswith("sites+0x")
    assert (kinds(report), report["unreliable"]) == (["no_symbols"], False)
    assert str(program) in findings(report, "no_symbols")[0]["message"]


def test_a_finished_capture_needs_none_of_the_programs_files(tmp_path, capture):
    program = shutil.copy(SITES, tmp_path)
    run = profile(capture, program, "leak")
    os.unlink(program)
    moved = capture.rename(tmp_path / "moved")
    before = sorted(moved.iterdir())
    assert report_of(moved) == run.report
    assert places(leak_in(run.report), 3) == WEIGHTS
    assert sorted(moved.iterdir()) == before

    [names] = moved.glob("symbols-*")
    names.write_bytes(names.read_bytes()[:-9])
    assert kinds(report_of(moved)) == ["no_symbols"]


def test_without_stacks_the_bytes_are_the_same(capture):
    leak = leak_in(profile(capture, SITES, "leak", options=["--stacks", "none"]).sound())
    assert leak == {"bytes": 3 * MiB, "count": 1, "library": None, "scope": None, "stack": []}


def test_a_value_that_makes_no_sense_is_named_under_a_bare_preload(capture):
    env = bare_preload(capture, GPUMEM_STACKS="some", GPUMEM_LIMIT="lots")
    assert execute("true", env=env).stderr == ""
    limit, stacks = execute(SITES, "leak", env=env).stderr.splitlines()
    assert limit.startswith("gpumem: GPUMEM_LIMIT=lots is not a size")
    assert stacks.startswith("gpumem: GPUMEM_STACKS=some is not all, native")
    assert places(leak_in(report_of(capture)), 3) == WEIGHTS


@pytest.mark.parametrize("libunwind", ["ours", "missing", "the program's"])
@pytest.mark.parametrize("hazard", ["signal_handler", "coroutine", "realigned_frame"])
def test_an_unusual_stack_is_taken_with_or_without_libunwind(tmp_path, capture, hazard, libunwind):
    (tmp_path / "libunwind.so.8").write_text("no library")
    env = {
        "ours": {},
        "missing": {"LD_LIBRARY_PATH": tmp_path},
        "the program's": {"LD_PRELOAD": "libunwind.so.8"},
    }[libunwind]
    names = functions(leak_in(profile(capture, PROGRAMS / "hazards", hazard, env=env).sound()))
    assert "leak_seven" in names
    assert hazard == "coroutine" or {hazard, "main"} <= set(names)


def test_the_unwinder_has_no_descriptor(capture):
    code = """if True:
        import ctypes as c, os
        driver, context, address = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p()
        before = os.listdir("/proc/self/fd")
        driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(c.byref(context), 0)
        driver.cuCtxSetCurrent(context), driver.cuMemAlloc_v2(c.byref(address), 100)
        print(os.listdir("/proc/self/fd") == before, "libunwind" in open("/proc/self/maps").read())
    """
    run = profile(capture, sys.executable, "-c", code)
    assert run.stdout == "True True\n"
    assert "ffi_call" in functions(leak_in(run.sound()))


def test_forks_while_other_threads_unwind_leave_the_loader_usable(capture):
    assert profile(capture, PROGRAMS / "forks").sound()["devices"][0]["allocations"] > 0


def test_the_holders_at_the_peak_outlast_a_thinned_log(capture):
    script = ["device", 0, "push", "early", "alloc", 9 * MiB, "free", "pop", "churn", 300_000]
    report = profile(capture, SCRIPT, *script, options=["--max-capture", "1MiB"]).sound()
    [site] = report["devices"][0]["at_peak"]
    assert (site["bytes"], site["scope"]) == (9 * MiB, "early")
    assert kinds(report) == ["layers_incomplete", "thinned"]
    assert [(s["name"], s["calls"], s["peak"]) for s in report["scopes"]] == [("early", 1, 9 * MiB)]
    assert report["devices"][0]["libraries"][0]["peak"] is None


def test_pinned_and_managed_memory_have_holders_too(gpu):
    run = gpu.profile(PROGRAMS / "placement", "operations")
    other = {entry["memory"]: entry for entry in run.sound()["other_memory"]}
    assert {name: sizes(entry["leaks"]) for name, entry in other.items()} == {
        "managed": [256],
        "pinned": [512],
    }
    assert functions(other["pinned"]["at_peak"][0])[0] == "operations"
    assert "512 B was never freed, of pinned memory" in text_of(run.capture)
