"""Training with libraries on top of JAX. With `leak`, one line keeps an array in each step."""

import functools
import json
import sys

import jax
import numpy
import optax

STEPS = 16
batch = numpy.ones((256, 512), "float32")
kept = []


def keep(array):
    if "leak" in sys.argv:
        kept.append(array + 1)  # at: leak


def nnx():
    from flax import nnx

    model = nnx.Sequential(*[nnx.Linear(512, 512, rngs=nnx.Rngs(n)) for n in range(8)])
    optimizer = nnx.Optimizer(model, optax.adamw(1e-3), wrt=nnx.Param)

    @nnx.jit
    def train_step(model, optimizer, x):
        optimizer.update(model, nnx.grad(lambda model: (model(x) ** 2).mean())(model))
        return model(x)

    for _ in range(STEPS):
        keep(train_step(model, optimizer, batch))


def linen():
    from flax import linen
    from flax.training.train_state import TrainState

    model = linen.Sequential([linen.Dense(2048), linen.gelu, linen.Dense(512)])
    parameters = model.init(jax.random.key(0), batch)
    state = TrainState.create(apply_fn=model.apply, params=parameters, tx=optax.adam(1e-3))

    def update(state, x):
        slopes = jax.grad(lambda values: (model.apply(values, x) ** 2).mean())(state.params)
        return state.apply_gradients(grads=slopes), model.apply(state.params, x)

    update = jax.jit(update, donate_argnums=0)
    for _ in range(STEPS):
        state, result = update(state, batch)
        keep(result)


def adam():
    """The pool's rounding of its small arrays drifts upwards. Its leak is one array that grows."""
    optimizer = optax.adam(1e-3)

    @jax.jit
    def train_step(weights, state, x):
        def loss(weights):
            return functools.reduce(lambda x, w: jax.nn.relu(x @ w), weights, x).mean()

        changes, state = optimizer.update(jax.grad(loss)(weights), state)
        return optax.apply_updates(weights, changes), state

    weights = [jax.numpy.ones((4096, 4096)) for _ in range(4)]
    state = optimizer.init(weights)
    x = jax.numpy.ones((16384, 4096))
    for step in range(10):
        weights, state = train_step(weights, state, x)
        if "leak" in sys.argv:
            kept[:] = [jax.device_put(numpy.ones(4096 * 3**step, "uint8"))]  # at: longer


def eager():
    weights = [jax.numpy.ones((512, 512)) for _ in range(8)]
    optimizer = optax.sgd(1e-3, momentum=0.9)
    state = optimizer.init(weights)
    for _ in range(STEPS):
        changes, state = optimizer.update([weight * 2 for weight in weights], state)
        weights = optax.apply_updates(weights, changes)
        keep(weights[0][:256])


globals()[sys.argv[1]]()
print(json.dumps({"counters": [device.memory_stats() for device in jax.devices()]}))
