"""A JAX whose allocator gpumem cannot find, here since its plugin is stripped, tells its totals."""

import json
import shutil
from pathlib import Path

import pytest

from harness import GPUMEM, PYTHON_PATH, MiB, execute, findings, output_of, text_of


@pytest.fixture
def python(python_with):
    return python_with("jax")


@pytest.fixture(scope="module")
def overlay(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stripped")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def script(script, python, overlay):
    if not (overlay / "jax_plugins").exists():
        folders = output_of(python, "-c", "import jax_plugins; print(*jax_plugins.__path__)")
        [package] = Path(folders.split()[0]).glob("xla_cuda*")
        plugin = shutil.copytree(package, overlay / "jax_plugins" / package.name)
        with (plugin / "xla_cuda_plugin.so").open("r+b") as library:
            library.seek(0x3C)  # the number of sections, which the loader does not need
            library.write(bytes(4))
    path = {"PYTHONPATH": f"{overlay}:{PYTHON_PATH['PYTHONPATH']}"}
    return lambda code, env=None, **options: script(code, {**path, **(env or {})}, **options)


def test_in_use_equals_its_own_counters_through_a_compiled_step(script, tmp_path):
    code = """
        import gpumem, jax, json, numpy
        step = jax.jit(lambda w, x: w - jax.grad(lambda w: jax.nn.relu(x @ w).sum())(w))
        weights, kept = jax.device_put(numpy.ones((1000, 3000), "float32")), []
        batch = jax.device_put(numpy.ones((333, 1000), "float32"))
        for _ in range(3):
            weights = step(weights, batch).block_until_ready()
        ours = gpumem.get_memory_info(0)["in_use"], gpumem.memory()["num_tensors"]
        print(json.dumps([jax.devices()[0].memory_stats(), *ours]))
    """
    cache = tmp_path / "cache"
    env = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    run = script(code, env=env, options=["--memory-growth", "on"])
    theirs, live, tensors = json.loads(run.stdout)
    peak = theirs["peak_bytes_in_use"]
    # The step's temporaries come and go within one call.
    assert peak > 2 * 12_000_000 + 1_332_000
    assert (live["peak"], tensors) == (peak, None)
    device = run.sound()["devices"][0]
    pool = device["in_use"]
    assert (pool["source"], pool["peak"], pool["fragmentation"]) == ("jax", peak, None)
    assert pool["reserved_peak"] == theirs["peak_pool_bytes"]
    assert [(site["count"], site["stack"]) for site in pool["at_peak"]] == [(None, [])]
    assert not findings(run.report, "pool_unseen")
    assert "stripped" in findings(run.report, "pool_totals_only")[0]["message"]
    assert len(run.report["scopes"]) < 200
    assert "JAX does not say who held it" in " ".join(text_of(run.capture).split())
    if run.report["simulated"]:
        assert not list(cache.rglob("*"))


def test_growth_is_seen_and_a_peak_between_readings_is_not_guessed(script):
    run = script(
        """
        import ctypes, gpumem, jax, numpy
        def put(size): return jax.device_put(numpy.ones(size, "uint8")).block_until_ready()
        put(50 << 20).delete()
        while jax.devices()[0].memory_stats()["bytes_in_use"]: pass  # it frees on another thread
        kept = []
        for _ in range(10):
            with gpumem.scope("step"):
                kept.append(put(1 << 20))
        ctypes.CDLL(None).exit(0)  # with the arrays still live
    """,
        books=False,
    )
    report = run.sound()
    device = report["devices"][0]
    assert (device["growth_per_step"], device["memory_growth"]) == (MiB, False)
    assert (device["in_use"]["current"], device["in_use"]["peak"]) == (10 * MiB, 50 * MiB)
    assert (device["leaks"], report["memory"]["num_tensors"]) == ([], None)
    assert {scope["in_use"] for scope in report["scopes"]} == {None}
    for limit, status in [("9MiB", 1), ("20MiB", 3), ("50MiB", 0)]:
        result = execute(GPUMEM, "check", run.capture, "--warmup", 2, "--max-in-use", limit)
        assert result.returncode == status, result.stdout
        assert ("JAX gives only its peak" in " ".join(result.stdout.split())) == (status == 3)


# Under its earlier peak of 64, JAX does not tell how high it rose between two readings.
@pytest.mark.parametrize(("later", "peak", "low"), [("pass", 104, 104), ("put(16)", 164, 120)])
@pytest.mark.first_case_in_ci
def test_beside_pytorch_both_are_named_and_their_sum_is_exact_or_bounded(script, later, peak, low):
    code = f"""
        import jax, numpy, torch
        def put(size): return jax.device_put(numpy.ones(size << 20, "uint8")).block_until_ready()
        put(64).delete()
        while jax.devices()[0].memory_stats()["bytes_in_use"]: pass  # it frees on another thread
        kept = put(4)
        tensor = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
        {later}
        print(torch.cuda.max_memory_reserved() + jax.devices()[0].memory_stats()["peak_pool_bytes"])
    """
    run = script(code, options=["--memory-growth", "on"])
    pool = run.sound()["devices"][0]["in_use"]
    assert (pool["source"], pool["peak"]) == ("jax+pytorch", peak * MiB)
    assert pool.get("peak_bounds") == (None if low == peak else [low * MiB, peak * MiB])
    assert pool["reserved_peak"] == int(run.stdout)
    assert "JAX's and PyTorch's pools" in text_of(run.capture)
    for limit, status in [
        (low * MiB - 1, 1),
        (peak * MiB, 0),
        (peak * MiB - 1, 1 + 2 * (low < peak)),
    ]:
        assert execute(GPUMEM, "check", run.capture, "--max-in-use", limit).returncode == status
