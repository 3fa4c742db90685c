"""The trainer. At the time of the benchmark it compiled no loss: pytorch/torchtitan#755."""

import runpy

from torchtitan.components.loss import cross_entropy_loss
from torchtitan.protocols.train_spec import get_train_spec

get_train_spec("llama3").build_loss_fn = lambda _: cross_entropy_loss
runpy.run_module("torchtitan.train", run_name="__main__")
