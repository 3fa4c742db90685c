"""NVTX ranges as scopes; steps, and what grows with them."""

import os
import sys

import pytest

from harness import (
    PROGRAMS,
    SCRIPT,
    MiB,
    bare_preload,
    execute,
    findings,
    functions,
    kinds,
    output_of,
    profile,
    report_of,
    text_of,
)

STEPS = PROGRAMS / "steps"


def rows(report):
    return [(row["name"], row["calls"], row["peak"], row["net"]) for row in report["scopes"]]


def by_scope(sites):
    return {site["scope"]: site["bytes"] for site in sites}


def train(steps, leak=0, every=1, name="step"):
    return [STEPS, "train", name, steps, leak, every]


def test_one_leak_among_fifty_sites_that_do_not(gpu):
    run = gpu.profile(*train(20, 2 * MiB))
    [device] = run.sound()["devices"]
    # The fifty change size from step to step, and their total does not.
    assert (device["growth_per_step"], len(device["at_peak"])) == (2 * MiB, 52)
    [site] = device["growing"]
    assert (site["bytes"], site["count"], functions(site)[1]) == (2 * MiB, 20, "keep_history")
    assert run.report["steps"] == {"scope": "step", "count": 20}
    assert "GROWS 2 MiB a step" in run.stderr
    first_screen = "\n".join(text_of(run.capture).splitlines()[:16])
    assert "GROWS by 2 MiB a step" in first_screen
    assert "keep_history" in first_screen


@pytest.mark.parametrize(
    ("command", "growth"),
    [
        (train(30), 0),
        (train(6, MiB), MiB),
        (train(5, MiB), None),
        (train(100, 10 * MiB, every=10), pytest.approx(MiB, rel=0.02)),
        (train(20, 10 * MiB, every=10), pytest.approx(MiB, rel=0.1)),
        (train(9, MiB, name="ProfilerStep#%ld"), MiB),
        (train(9, MiB, name="render"), MiB),
        (train(9, MiB, name="layer %ld"), MiB),
    ],
)
def test_growth_per_step(capture, command, growth):
    [device] = profile(capture, *command).sound()["devices"]
    assert device["growth_per_step"] == growth
    assert (device["growing"] is None) == (growth is None)
    assert len(device["growing"] or []) == (0 if growth in (0, None) else 1)


def test_growth_is_judged_on_what_is_left_of_a_thinned_log(capture):
    report = profile(capture, *train(4000, 512), options=["--max-capture", "1MiB"]).sound()
    assert (report["devices"][0]["growth_per_step"], kinds(report)) == (
        512,
        ["layers_incomplete", "thinned"],
    )
    assert [row[:2] for row in rows(report)] == [("step", 4000), ("step/forward", 4000)]


def test_a_scope_named_like_a_step_beats_one_that_repeats_more(capture):
    load = ["push", "load", "alloc", 100, "pop"] * 20
    report = profile(capture, SCRIPT, "device", 0, *load, *["push", "TrainStep", "pop"] * 7).sound()
    assert report["steps"] == {"scope": "TrainStep", "count": 7}
    assert report["devices"][0]["growth_per_step"] == 0


def test_a_nested_scope_can_be_chosen_as_the_step(capture):
    script = ["device", 0, "push", "main", *["push", "tick", "alloc", 64, "pop"] * 20]
    options = ["--step-scope", "main/tick", "--steps", 8]
    report = profile(capture, SCRIPT, *script, options=options).sound()
    assert report["steps"] == {"scope": "main/tick", "count": 8}
    assert report["devices"][0]["growth_per_step"] == 64


def test_scopes_nest_and_their_peak_is_the_whole_processs(gpu):
    run = gpu.profile(STEPS, "nested")
    inner = "job/f\u00fcr \U0001f600"
    assert rows(run.sound()) == [
        ("job", 1, 51_021, 1021),
        (inner, 3, 1314, 21),
        ("job/wait", 1, 51_021, 0),
    ]
    # The other thread's block is in no scope.
    assert by_scope(run.report["devices"][0]["at_peak"]) == {None: 50_000, "job": 1000, inner: 21}
    assert (run.report["steps"], kinds(run.report)) == (None, [])


def test_domains_and_ranges_that_end_on_another_thread(capture):
    output_of(STEPS, "domains", env=bare_preload(capture))
    report = report_of(capture)
    assert rows(report) == [
        ("reduce", 8, 0, 0),
        ("outer", 1, 0, 0),
        ("outer/reduce", 1, 30, 30),
        ("request", 1, 430, 400),
    ]
    assert by_scope(report["devices"][0]["leaks"]) == {None: 5000, "request": 400, "reduce": 30}
    # A library's ranges repeat, but are no steps.
    assert (report["steps"], kinds(report)) == (None, [])


def test_unbalanced_scopes_are_findings(capture):
    report = profile(capture, STEPS, "unbalanced").sound()
    assert sorted(kinds(report)) == ["too_many_scopes"] + ["unbalanced_scopes"] * 3
    assert by_scope(report["devices"][0]["leaks"]) == {"deep": 9}
    assert rows(report)[:3] == [("(unnamed)", 1, 0, 0), ("abandoned", 1, 0, 0), ("deep", 2, 9, 9)]
    assert len(text_of(capture).splitlines()) < 60


def test_scopes_alone_start_no_recording(capture):
    result = execute(SCRIPT, "push", "step", "pop", "pop", env=bare_preload(capture))
    assert (result.returncode, result.stderr, capture.exists()) == (0, "", False)


def test_another_nvtx_tool_keeps_its_place(capture):
    env = {"NVTX_INJECTION64_PATH": "/opt/nsight/libToolsInjection64.so"}
    report = profile(capture, SCRIPT, "device", 0, "push", "a", "alloc", 1, env=env).sound()
    assert report["scopes"] == []
    assert "libToolsInjection64.so" in findings(report, "nvtx_off")[0]["message"]


def test_nvidias_python_package(capture):
    pytest.importorskip("nvtx")
    code = """if True:
        import ctypes as c, nvtx
        driver, context, address = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_void_p()
        driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(c.byref(context), 0)
        driver.cuCtxSetCurrent(context)

        @nvtx.annotate(domain="mine")
        def forward():
            driver.cuMemAlloc_v2(c.byref(address), 100)

        for index in range(8):
            with nvtx.annotate(f"iteration {index}"):
                forward()
    """
    report = profile(capture, sys.executable, "-c", code).sound()
    assert rows(report) == [("iteration N", 8, 800, 800), ("iteration N/forward", 8, 800, 800)]
    assert report["devices"][0]["growth_per_step"] == 100


def test_names_stay_text(capture):
    name = b'\x1b[2J"\\\n\xff'
    script = ["device", 0, *["push", name, "alloc", 9, "pop"] * 6, "push", name, "try", 1 << 50]
    run = profile(capture, SCRIPT, *script)
    assert run.report["scopes"][0]["name"] == '\x1b[2J"\\\n\ufffd'
    for printed in (text_of(capture), run.stderr):
        assert r'\x1b[2J"\\x0a\xff' in printed
        assert "\x1b" not in printed


@pytest.mark.parametrize("name", ["step", "render"])
def test_steps_stops_a_program_that_would_train_for_days(gpu, name):
    run = gpu.profile(*train(10**12, MiB, name=name), options=["--steps", 7], books=False)
    [device] = run.sound()["devices"]
    assert run.stdout.split() == [str(step) for step in range(1, 8)]
    assert (run.report["stopped"], run.report["steps"]["count"]) == ("steps", 7)
    assert (device["leaks"], device["growth_per_step"]) == (None, MiB)
    assert "was stopped by --steps" in text_of(run.capture)


def test_steps_lets_each_child_finish_its_own(capture):
    line = " ".join(map(str, train(10**12))) + " >/dev/null"
    report = profile(
        capture, "sh", "-c", f"{line} & setsid {line} & wait", options=["--steps", 5]
    ).sound()
    assert [row[:2] for row in rows(report)] == [("step", 10), ("step/forward", 10)]
    # Both were alive until they were stopped.
    first, second = (process["devices"][0]["current"] for process in report["processes"])
    assert (report["devices"][0]["current"], kinds(report)) == (first + second, [])
    for process in report["processes"]:
        with pytest.raises(ProcessLookupError):
            os.kill(process["pid"], 0)


def test_a_timeout_leaves_leaks_unknown(capture):
    script = ["device", 0, "alloc", 40, "sleep", 1_000_000]
    report = profile(capture, SCRIPT, *script, options=["--timeout", 1.5]).sound()
    assert (report["stopped"], report["devices"][0]["leaks"]) == ("timeout", None)


def steps_of(name, count, *work):
    return ["push", name, *work, "pop"] * count


LEAKY = ["alloc", 64]


@pytest.mark.parametrize(
    ("script", "scope"),
    [
        (steps_of("load_layer", 20, "alloc", 999) + steps_of("train", 10, *LEAKY), "train"),
        ([*steps_of("poll", 3), *steps_of("train", 1, *LEAKY)] * 10, "train"),
        (steps_of("batch", 10, *LEAKY) + steps_of("eval_step", 4), "batch"),
        (["push", "main", *steps_of("step", 10, *LEAKY), "pop"], "main/step"),
        (steps_of("epoch", 2, *steps_of("step", 5, *LEAKY)), "epoch/step"),
        (steps_of("frame", 10, *LEAKY, *steps_of("iter", 3)), "frame"),
    ],
)
def test_which_scope_is_the_step(capture, script, scope):
    report = profile(capture, SCRIPT, "device", 0, *script).sound()
    assert (report["steps"], report["devices"][0]["growth_per_step"]) == (
        {"scope": scope, "count": 10},
        64,
    )


def test_steps_passes_over_loading_and_finds_a_step_within_main(capture):
    script = [*steps_of("load", 9), "push", "main", *steps_of("step", 20, *LEAKY), "sleep", 10**6]
    report = profile(capture, SCRIPT, "device", 0, *script, options=["--steps", 7]).sound()
    assert (report["steps"], report["devices"][0]["current"]) == (
        {"scope": "main/step", "count": 7},
        7 * 64,
    )


@pytest.mark.parametrize("event", [["alloc", 512 * MiB], ["free_first"]])
def test_one_large_allocation_or_free_elsewhere_changes_no_growth(capture, event):
    def once(*work):
        return ["push", "step", "push", "once", *work, "pop", "push", "leak", *LEAKY, "pop", "pop"]

    script = ["alloc", 512 * MiB, *once() * 10, *once(*event), *once() * 5]
    [device] = profile(capture, SCRIPT, "device", 0, *script).sound()["devices"]
    assert (device["growth_per_step"], by_scope(device["growing"])) == (64, {"step/leak": 64})


def test_a_leak_from_a_new_site_at_every_step(capture):
    script = [
        word for n in range(12) for word in steps_of("step", 1, *steps_of(f"file {n}", 1, *LEAKY))
    ]
    assert (
        profile(capture, SCRIPT, "device", 0, *script).sound()["devices"][0]["growth_per_step"]
        == 64
    )


def test_processes_that_run_one_after_another_do_not_add_their_growth(capture):
    line = "; ".join(" ".join(map(str, train(8, size))) for size in (1024, 4096, 2048))
    assert profile(capture, "sh", "-c", line).sound()["devices"][0]["growth_per_step"] == 4096


def test_managed_memory_that_grows_is_in_the_summary(capture):
    run = profile(capture, SCRIPT, "device", 0, *steps_of("step", 8, "managed", MiB))
    assert run.sound()["other_memory"][0]["growth_per_step"] == MiB
    assert "GROWS 1 MiB a step" in run.stderr
    assert "LEAKED 8 MiB" in run.stderr
    assert "Does not grow" not in text_of(capture)
