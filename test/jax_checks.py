"""What must hold of jax_jobs.py, in each version of JAX. `profile` runs a command."""

import json

from harness import GPUMEM, MiB, execute, findings, text_of
from workloads import PROGRAMS

JOBS = PROGRAMS / "jax_jobs.py"
# Trying out kernels takes most of a run's time, and more memory than these steps do.
UNTUNED = {"XLA_FLAGS": "--xla_gpu_autotune_level=0"}


def marked(mark, program=JOBS):
    lines = program.read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"# at: {mark}")]
    return number


def line_in_job(site, program=JOBS):
    return next(frame["line"] for frame in site["stack"] if frame["file"] == str(program))


def compiled(sites, name):
    return [site for site in sites if site["stack"] and site["stack"][0]["function"] == name]


def assert_equals_its_counters(run):
    """Gives the devices that JAX used."""
    told = json.loads(run.stdout.splitlines()[-1])
    devices = {device["device"]: device for device in run.report["devices"]}
    used = []
    for index, theirs in enumerate(told["counters"]):
        if theirs["peak_bytes_in_use"] == 0:
            continue
        used.append(devices[f"GPU:{index}"])
        pool = used[-1]["in_use"]
        assert (pool["source"], pool["peak"]) == ("jax", theirs["peak_bytes_in_use"])
        assert pool["reserved_peak"] == theirs["peak_pool_bytes"]
    assert used
    assert run.report["reasons"] == []
    assert not findings(run.report, "pool_unseen") + findings(run.report, "pool_totals_only")
    return used


def check_training(profile, python, job, growth):
    options = ["--memory-growth", growth, "--max-growth", 0]
    run = profile(python, JOBS, job, options=options, env=UNTUNED)
    assert run.stdout, run.stderr
    name = "jit_advance" if job == "unnamed" else "jit_train_step"
    devices = assert_equals_its_counters(run)
    assert len(devices) == (2 if job == "sharded" else 1)
    # One that is not named like a step shows that it is one at its second call.
    steps = run.report["steps"]
    assert (steps["scope"], steps["count"]) == (name, 11 if job == "unnamed" else 12)
    for device in devices:
        pool = device["in_use"]
        assert device["memory_growth"] == (growth == "on")
        assert all("nccl" in site["stack"][0]["function"] for site in device["leaks"])
        assert pool.get("peak_bounds") is None
        assert line_in_job(pool["at_peak"][0]) == marked("table")
        # The pool adds what is too little to split off, which is less than the request.
        [scratch] = compiled(pool["at_peak"], f"temporaries of {name}")
        assert (line_in_job(scratch), scratch["count"]) == (marked("step"), 1)
        needed = json.loads(run.stdout)["temporaries"]
        assert needed <= scratch["bytes"] < (2 * needed if growth == "on" else needed + 256)
        # The old weights and the new, and perhaps XLA's table of the new ones.
        results = compiled(pool["at_peak"], name)
        assert {line_in_job(site) for site in results} == {marked("step")}
        assert sum(site["count"] for site in results) in (4, 5)
        assert MiB <= device["growth_per_step"] < (2 * MiB if growth == "on" else MiB + 1)
        assert [line_in_job(site) for site in device["growing"]] == [marked("leak")]
    verdict = execute(GPUMEM, "check", run.capture, "--max-growth", 0)
    assert (run.status, verdict.returncode) == (1, 1)
    assert f"jax_jobs.py:{marked('leak')}" in verdict.stdout
    return run


def check_running_out(profile, python):
    env = {**UNTUNED, "XLA_PYTHON_CLIENT_MEM_FRACTION": 0.002}
    run = profile(python, JOBS, "tight", options=["--memory-growth", "off"], env=env)
    assert (run.status, "RESOURCE_EXHAUSTED" in run.stderr) == (1, True), run.stderr
    assert_equals_its_counters(run)
    told = json.loads(run.stdout)
    # The request that had to wait is no failure.
    [failure] = run.report["out_of_memory"]
    assert (failure["requested"], failure["recovered"]) == (told["size"], False)
    assert (line_in_job(failure), failure["stack"][0]["function"]) == (
        marked("too much"),
        "jit_neg",
    )
    pool = failure["pool"]
    assert (pool["verdict"], pool["reserved"]) == ("pool_limit", told["counters"][0]["pool_bytes"])
    assert line_in_job(failure["in_use_holders"][0]) == marked("second")
    assert pool["in_use"] == told["counters"][0]["bytes_in_use"]
    text = text_of(run.capture)
    assert f"jax_jobs.py:{marked('second')}" in text
    assert "--advise" not in text
