"""Kokkos's interface for tools, called by a look-alike. The workloads have the real library."""

import sys

import pytest
from look_alikes import build_library

from gating import check, estimate, runs_at
from harness import (
    GPUMEM,
    PYTHON_PATH,
    bare_preload,
    findings,
    output_of,
    profile,
    report_of,
    sizes,
)

TWO_VIEWS = "a, b = View('grid', 5000), View('<halo>', 300); b.free(); a.free()"


def command(*lines):
    imports = ["import gpumem", "from driver_api import *", "from kokkos_like import *"]
    return [sys.executable, "-c", "\n".join([*imports, *lines])]


def named(sites):
    return [(site["scope"], site["bytes"]) for site in sites]


def test_labels_name_the_blocks_under_a_bare_preload(capture):
    output_of(
        *command("with gpumem.scope('setup'):", f"    {TWO_VIEWS}"),
        env=bare_preload(capture, **PYTHON_PATH),
    )
    report = report_of(capture)
    pool = report["devices"][0]["in_use"]
    assert (pool["source"], pool["peak"], pool["reserved_peak"]) == ("kokkos", 5300, 5556)
    assert named(pool["at_peak"]) == [("setup/grid", 5000), ("setup/<halo>", 300)]
    assert [scope["name"] for scope in report["scopes"]] == ["setup"]


@pytest.mark.parametrize("variable", ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"])
def test_the_users_tool_goes_on_working(capture, tmp_path, variable):
    tool = build_library(tmp_path / "libtool.so", "kokkos_tool.c")
    lines = [TWO_VIEWS, "View('late', 5001).free()", "call('finalize_library')"]
    run = profile(capture, *command(*lines), env={**PYTHON_PATH, variable: tool})
    assert "the tool's peak: 5300\n" in run.stderr
    assert run.sound()["devices"][0]["in_use"]["peak"] == 5300


def test_no_variable_is_set_and_an_empty_one_loads_no_tool(capture):
    assert "KOKKOS" not in output_of("env", env=bare_preload())
    run = profile(capture, *command(TWO_VIEWS), env={**PYTHON_PATH, "KOKKOS_TOOLS_LIBS": ""})
    assert run.sound()["devices"][0]["in_use"] is None


def test_a_view_that_is_never_freed_is_a_leak_unless_it_is_kept_or_is_a_pool(capture):
    lines = [
        "with gpumem.tidy('work'):",
        "    View('lost', 1000), View('freed', 20).free()",
        "    gpumem.keep(View('kept', 4000).data)",
        "hand_out(View('pool', 300).data, 7)",
    ]
    report = profile(capture, *command(*lines), env=PYTHON_PATH).sound()
    [device] = report["devices"]
    assert named(device["leaks"]) == [("work/lost", 1128)]
    assert device["in_use"]["current"] == 1000 + 4000 + 7
    assert "did not free 1000 B" in findings(report, "untidy")[0]["message"]
    check(capture, "--max-leak", 1127, status=1)


def test_views_that_pile_up_are_growth_and_count_once(capture):
    lines = ["for _ in range(10):", "    with gpumem.scope('step'): View('history', 1 << 20)"]
    [device] = profile(capture, *command(*lines), env=PYTHON_PATH).sound()["devices"]
    assert (device["growth_per_step"], sizes(device["growing"])) == (1 << 20, [1 << 20])


def test_labels_without_end_leave_room_for_the_programs_scopes(capture):
    lines = [
        "for n in range(17000): View(f'{n}th', 1).free()",
        "with gpumem.scope('last'): spike(5)",
    ]
    report = profile(capture, *command(*lines), env=PYTHON_PATH).sound()
    assert [scope["name"] for scope in report["scopes"]] == ["last"]


def test_views_are_no_layers_and_what_a_job_needs_is_known_as_without_a_tool(tmp_path):
    job = command(TWO_VIEWS, "View('huge', 100 << 30).free()")
    seen, plain = (
        profile(tmp_path / name, *job, options=["--past-oom"], env={**PYTHON_PATH, **env}).report
        for name, env in [("seen", {}), ("plain", {"KOKKOS_TOOLS_LIBS": ""})]
    )
    assert seen["devices"][0]["in_use"]["peak"] == 100 << 30
    assert seen["devices"][0]["needs"] == plain["devices"][0]["needs"] > 100 << 30
    assert seen["layers"] == plain["layers"] == []


def test_views_that_leak_in_a_loop_with_no_name_are_growth(capture):
    job = command("for _ in range(20): View('history', 1 << 20)", "spike(1)")
    profile(capture, *job, env=PYTHON_PATH).sound()
    check(capture, "--max-growth", 0, status=1)


def test_a_peak_is_estimated_from_the_drivers_allocations(tmp_path):
    runs = {size: tmp_path / str(size) for size in (1, 2, 3)}
    for size, capture in runs.items():
        profile(capture, *command(f"View('grid', {size} << 20).free()"), env=PYTHON_PATH).sound()
    assert estimate(*runs_at(runs), "--batch", 10)["peak"] == (10 << 20) + 128


def test_a_baseline_from_a_run_with_no_labels_still_holds(tmp_path):
    job, baseline = command(TWO_VIEWS, "View('lost', 100)"), tmp_path / "baseline.json"
    profile(tmp_path / "old", *job, env={**PYTHON_PATH, "KOKKOS_TOOLS_LIBS": ""}).sound()
    output_of(GPUMEM, "check", tmp_path / "old", "--baseline", baseline, "--update-baseline")
    profile(tmp_path / "new", *job, env=PYTHON_PATH).sound()
    check(tmp_path / "new", "--baseline", baseline, status=0)
