"""TensorFlow's pool, against its own counter."""

import json

import pytest

from harness import MiB, findings
from workloads import own_lines


@pytest.fixture
def python(python_with):
    return python_with("tensorflow")


@pytest.mark.parametrize("growth", ["on", "off"])
def test_in_use_equals_its_own_counter(script, growth):
    code = """
        import json, tensorflow as tf
        weights = tf.Variable(tf.random.normal([1000, 3000]))
        for _ in range(3):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.nn.relu(tf.random.normal([333, 1000]) @ weights))
            weights.assign_sub(tape.gradient(loss, weights))
        print(json.dumps(tf.config.experimental.get_memory_info("GPU:0")))
    """
    run = script(code, options=["--memory-growth", growth])
    device = run.sound()["devices"][0]
    pool = device["in_use"]
    assert (pool["source"], pool["peak"]) == ("tensorflow", json.loads(run.stdout)["peak"])
    assert device["memory_growth"] == (growth == "on")
    assert [3] in [own_lines(site) for site in pool["at_peak"] if site["bytes"] >= 12_000_000]
    assert not [site for site in device["leaks"] if site["library"].startswith("libtensorflow")]
    assert not findings(run.report, "pool_unseen")


def test_running_out_within_a_pool_that_was_taken_up_front(script):
    code = """
        import json, tensorflow as tf
        [card] = tf.config.list_physical_devices("GPU")[:1]
        small = tf.config.LogicalDeviceConfiguration(memory_limit=100)
        tf.config.set_logical_device_configuration(card, [small])
        kept = tf.random.uniform([10 << 20])
        tf.random.uniform([20 << 20])
    """
    run = script(code)
    assert (run.status, "ResourceExhaustedError" in run.stderr) == (1, True)
    failure = run.report["out_of_memory"][-1]
    assert (failure["requested"], own_lines(failure), failure["recovered"]) == (
        80 * MiB,
        [7],
        False,
    )
    assert (failure["pool"]["verdict"], failure["pool"]["reserved"]) == ("pool_limit", 100 * MiB)
    assert own_lines(failure["in_use_holders"][0]) == [6]
