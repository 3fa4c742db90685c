"""labelled_net.py BATCH [POWER] [WIDTH]: two layers that are scopes, over the bare driver.

At a batch of B, each has 1000 WIDTH bytes of weights, 100 B of output and 7 B of cache. The second
works in 300 B ** POWER, and the update in 50,000.
"""

import sys

from driver_api import allocate, free

import gpumem

batch, power, width = map(int, [*sys.argv[1:], 1, 1][:3])

for step in range(2):
    with gpumem.scope("step"):
        held = []
        for layer in ("first", "second"):
            with gpumem.scope(layer):
                if step == 0:
                    gpumem.label(allocate(1000 * width), "parameters")
                held += [gpumem.label(allocate(100 * batch), "activations"), allocate(7 * batch)]
                if layer == "second":
                    free(allocate(300 * batch**power))
        for block in held:
            free(block)
        with gpumem.scope("update"):
            free(allocate(50_000))
