"""ray_job.py ADDRESS HOW: two actors with a GPU each, of which the Nth holds N MiB."""

import os
import sys
import time

import ray
from driver_api import spike

address, how = sys.argv[1:]
variables = {}
if how == "passed on":
    ours = ("GPUMEM_", "LD_PRELOAD", "LD_LIBRARY_PATH", "NVTX_")
    variables = {name: value for name, value in os.environ.items() if name.startswith(ours)}
if how == "displaced":
    variables = {"LD_PRELOAD": "libm.so.6"}
ray.init(
    address,
    runtime_env={"env_vars": variables},
    **({"num_cpus": 2, "object_store_memory": 80 << 20} if address == "local" else {}),
)


@ray.remote(num_gpus=1)
class Worker:
    def work(self):
        spike((1 + int(ray.get_gpu_ids()[0])) << 20)


workers = [Worker.remote() for _ in range(2)]
ray.get([worker.work.remote() for worker in workers])
if how != "killed":
    ray.wait([worker.__ray_terminate__.remote() for worker in workers], num_returns=2)
if how == "driver too":
    spike(100)
if address != "local":
    time.sleep(3)  # gpumem looks at the program every two seconds
ray.shutdown()
