"""gpumem/gpumem.h, in a profiled program and in one that is not."""

import json

import pytest

from harness import (
    BUILD,
    GPUMEM,
    PROGRAMS,
    SIM,
    MiB,
    bare_preload,
    driver_folder,
    findings,
    functions,
    go_on,
    kinds,
    output_of,
    profile,
    sizes,
    start,
)

USER = PROGRAMS / "api_user"
NOT_PROFILED, INVALID, NOT_A_GPU, NO_DEVICE, UNKNOWN_POINTER, UNBALANCED = range(1, 7)


def numbers(text):
    return [[int(word) for word in line.split() if word != "-"] for line in text.splitlines()]


def test_a_reset_makes_the_peak_the_current_value_and_spares_the_reports(gpu):
    run = gpu.profile(USER, "counters")
    *readings, memory = numbers(run.stdout)
    assert readings == [
        [0, current, peak, -1, -1]
        for current, peak in [(0, 0), (100, 5100), (100, 100), (100, 120), (100, 100)]
    ]
    assert memory == [103, 100, 2, 2, 0] == [*run.sound()["memory"].values(), 0]
    assert run.report["devices"][0]["peak"] == 5100


def test_mistakes_get_error_codes(gpu):
    run = gpu.profile(USER, "mistakes")
    assert numbers(run.stdout) == [
        [NOT_A_GPU, NO_DEVICE, NO_DEVICE, INVALID, INVALID, NOT_A_GPU, NO_DEVICE, INVALID],
        [INVALID, UNBALANCED, UNBALANCED, *[UNKNOWN_POINTER] * 4],
    ]
    assert sorted(kinds(run.sound())) == ["pool_report_ignored", "unbalanced_scopes"]
    assert run.report["devices"][0]["in_use"] is None


def test_tidy_reports_what_it_left_and_keep_exempts_a_block(gpu):
    run = gpu.profile(USER, "tidy")
    assert numbers(run.stdout) == [[4300, 2, 50_300, 2]]
    [device] = run.sound()["devices"]
    assert (device["current"], sizes(device["leaks"])) == (50_320, [50_000, 300])
    untidy = findings(run.report, "untidy")
    assert [finding["message"].partition(":")[0] for finding in untidy] == [
        "the tidy scope setup/outer did not free 48.8 KiB",
        "the tidy scope setup/outer/inner did not free 3.91 KiB",
        "the tidy scope setup/outer/inner did not free 300 B",
    ]
    assert functions(untidy[0])[1] == "tidy"


def test_a_pool_reports_its_blocks_as_in_use(gpu):
    run = gpu.profile(USER, "pool")
    held = 64 * MiB + 11
    assert numbers(run.stdout) == [
        [0, held, held, 10_000, MiB + 10_000],
        [0, held, held, 10_000, 10_000],
        [INVALID, UNKNOWN_POINTER],
        [held, held, 2, 11, 0],
    ]
    [device] = run.sound()["devices"]
    in_use = device["in_use"]
    assert (in_use["source"], in_use["current"], sizes(in_use["at_peak"])) == (
        "custom",
        10_000,
        [MiB, 10_000],
    )
    assert [(site["bytes"], site["count"], functions(site)[0]) for site in in_use["at_exit"]] == [
        (10_000, 10, "take")
    ]
    # The arena is the pool's, so it is no leak; and the pool's blocks are what grows.
    assert (sizes(device["leaks"]), device["growth_per_step"]) == ([11], 1000)
    assert run.report["memory"]["num_tensors"] == 11
    [step] = run.report["scopes"]
    assert (step["net"], step["in_use"]) == (0, {"peak": MiB + 10_000, "net": 10_000})


def test_memory_growth(capture):
    assert numbers(profile(capture, USER, "growth").stdout) == [[0, 1], [0, 0]]


def test_info_shows_what_the_api_does(capture):
    process = start(USER, "waiting_pool", env=bare_preload(capture, gpu="t4"))
    process.stdout.readline()
    info = [GPUMEM, "info", "0", "--pid", process.pid]
    before = json.loads(output_of(*info))
    output_of(GPUMEM, "control", "--pid", process.pid, "reset-peak")
    after = json.loads(output_of(*info))
    go_on(process)
    assert (before["memory_growth"], before["in_use"]["peak"], after["in_use"]["peak"]) == (
        False,
        530,
        30,
    )
    assert numbers(process.communicate()[0])[0][3:] == [30, 30]


def test_memory_says_when_it_is_unreliable(tmp_path, capture):
    env = {"LD_LIBRARY_PATH": driver_folder(tmp_path, "bare")}
    run = profile(capture, USER, "missed", gpu=None, env=env)
    assert run.stdout == "1 1 1 1 1 the program freed memory whose allocation was not seen\n"


def test_the_api_alone_starts_no_recording(capture):
    assert output_of(USER, "no_cuda", env=bare_preload(capture)) == "0 0 0 0 0 -\n"
    assert not capture.exists()


def test_the_same_program_runs_without_gpumem():
    env = {"LD_LIBRARY_PATH": SIM}
    assert {code for line in numbers(output_of(USER, "mistakes", env=env)) for code in line} == {
        NOT_PROFILED
    }
    assert numbers(output_of(USER, "tidy", env=env)) == [[0, 0, 0, 0]]


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-std=c++11", "-x", "c++"]])
def test_a_strict_build_with_pkg_config(tmp_path, capture, compiler):
    source = tmp_path / "main.c"
    source.write_text(
        "#include <gpumem/gpumem.h>\n#include <stdio.h>\n"
        'int main(void) { return puts(gpumem_status_text(gpumem_scope_begin("a"))) < 0; }\n'
    )
    env = {"PKG_CONFIG_PATH": BUILD / "shim"}
    flags = output_of("pkg-config", "--cflags", "--libs", "gpumem", env=env).split()
    output_of(
        *compiler,
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        source,
        *flags,
        "-o",
        tmp_path / "main",
    )
    assert "`gpumem run`" in output_of(tmp_path / "main")
    assert output_of(tmp_path / "main", env=bare_preload(capture)) == "success\n"


def test_a_tidy_scopes_usage_begins_with_it_and_outlasts_a_reset(gpu):
    statuses, usage = numbers(gpu.profile(USER, "usage").stdout)
    assert (statuses, usage) == ([UNBALANCED, INVALID, 0, 1], [4, 600, -1, 20])
