"""JAX programs with planted lines and no markers. Each ends by printing JAX's own counters.

Arrays come from NumPy where they can, since each of JAX's operators would have to be compiled.
"""

import json
import sys
import threading

import jax
import numpy

MiB = 1 << 20
told = {}


def ones(*shape, dtype="float32"):
    return numpy.ones(shape, dtype)


def advance(weights, batch):
    def loss(weights):
        return jax.nn.relu(jax.nn.relu(batch @ weights[0]) @ weights[1]).sum()

    return [old - slope for old, slope in zip(weights, jax.grad(loss)(weights))]


def train_step(weights, batch):
    return advance(weights, batch)


def train(function, whole=None, split=None):
    table = jax.device_put(ones(256 * MiB, dtype="uint8"), whole)  # at: table
    weights = jax.device_put([ones(512, 2048), ones(2048, 512)], whole)
    batch = jax.device_put(ones(4096, 512), split)
    step = jax.jit(function, out_shardings=whole).lower(weights, batch).compile()
    told["temporaries"] = step.memory_analysis().temp_size_in_bytes
    kept = []
    for _ in range(12):
        weights = jax.block_until_ready(step(weights, batch))  # at: step
        kept.append(jax.device_put(ones(MiB, dtype="uint8"), whole))  # at: leak
    return table, kept


def named():
    train(train_step)


def unnamed():
    train(advance)


def sharded():
    mesh = jax.sharding.Mesh(jax.devices()[:2], ["data"])
    specs = jax.sharding.PartitionSpec(), jax.sharding.PartitionSpec("data")
    train(train_step, *[jax.sharding.NamedSharding(mesh, spec) for spec in specs])


def threads():
    """Each round is higher than the last, while the other threads free theirs."""

    def churn(number):
        for size in range(1, 300):
            jax.device_put(ones(size * 1024 + number * 256, dtype="uint8")).delete()

    workers = [threading.Thread(target=churn, args=[number]) for number in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def tight():
    """The second array fits only once the first is freed. The last never does."""
    limit = jax.devices()[0].memory_stats()["bytes_limit"]
    told["size"] = size = limit * 6 // 10 // MiB * MiB
    first = jax.device_put(ones(size, dtype="uint8")).block_until_ready()
    threading.Timer(1, first.delete).start()
    second = jax.device_put(ones(size, dtype="uint8")).block_until_ready()  # at: second
    tell()
    jax.jit(jax.lax.neg)(second).block_until_ready()  # at: too much


def tell():
    counters = [device.memory_stats() for device in jax.devices()]
    print(json.dumps({"counters": counters, **told}), flush=True)


globals()[sys.argv[1]]()
tell()
