"""Each block of JAX's pool, against its own counters."""

import pytest

from harness import MiB, findings, text_of
from jax_checks import JOBS, check_running_out, check_training, marked
from workloads import own_lines


@pytest.fixture
def python(python_with):
    return python_with("jax")


def test_holders_temporaries_steps_and_a_leak_in_a_pool_that_was_taken_up_front(gpu, python):
    run = check_training(gpu.profile, python, "unnamed", "off")
    text = " ".join(text_of(run.capture).split())
    assert f"train at {JOBS.name}:{marked('step')}, via temporaries of jit_advance" in text


def test_running_out_within_a_pool_that_was_taken_up_front(gpu, python):
    check_running_out(gpu.profile, python)


def test_without_its_pool_each_array_is_a_driver_allocation(script):
    code = """
        import jax, numpy
        jax.device_put(numpy.ones(5 << 20, "uint8")).block_until_ready()
    """
    report = script(
        code, env={"XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async"}, options=["--memory-growth", "on"]
    ).sound()
    assert (report["devices"][0]["peak"], report["devices"][0]["in_use"]) == (5 * MiB, None)
    assert "XLA_PYTHON_CLIENT_ALLOCATOR" in findings(report, "pool_unseen")[0]["message"]


def test_beside_pytorch_the_sum_is_exact_even_under_an_earlier_peak(script):
    code = """
        import gpumem, jax, numpy, torch
        def put(size): return jax.device_put(numpy.ones(size << 20, "uint8")).block_until_ready()
        put(64).delete()
        while jax.devices()[0].memory_stats()["bytes_in_use"]: pass  # it frees on another thread
        before, kept = gpumem.memory()["num_tensors"], put(4)
        tensor = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
        print(gpumem.memory()["num_tensors"] - before)
        put(16)
    """
    run = script(code, options=["--memory-growth", "on"])
    pool = run.sound()["devices"][0]["in_use"]
    assert (pool["source"], pool["peak"], pool.get("peak_bounds")) == (
        "jax+pytorch",
        120 * MiB,
        None,
    )
    held = [(site["bytes"], own_lines(site)[-1]) for site in pool["at_peak"]]
    assert held == [(100 * MiB, 7), (16 * MiB, 9), (4 * MiB, 6)]
    assert run.stdout == "2\n"
