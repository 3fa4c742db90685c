"""What the jobs on hollow checkpoints share."""

import json
import re
from pathlib import Path

from harness import FRAMEWORKS, GPUMEM, existing, output_of, profile

HERE = Path(__file__).parent
# A whole job takes minutes.
PATIENCE = 3600
# Or these would report their use, look for a route, and download kernels.
OFFLINE = {
    "HF_HUB_OFFLINE": 1,
    "VLLM_NO_USAGE_STATS": 1,
    "VLLM_HOST_IP": "127.0.0.1",
    "FLASHINFER_NO_DOWNLOAD": 1,
    "FLASHINFER_CUBINS_REPOSITORY": "file:///nowhere/",
}
# The libraries are installed without bytecode, and take many times longer to import.
ENVIRONMENT = {**OFFLINE, "PYTHONDONTWRITEBYTECODE": ""}
# The tokens in and out that programs/serve.py asks for.
SERVED = [[5, 12], [40, 20], [300, 7], [700, 16]]


def python_of(environment):
    return existing(FRAMEWORKS / environment / "bin/python")


def hollow(name, python, folder):
    config = HERE / f"configs/{name}.json"
    output_of(GPUMEM, "hollow", config, "-o", folder / name, "--python", python, env=ENVIRONMENT)
    return folder / name


def attempt(folder, gpu, *command, **variables):
    env = {**ENVIRONMENT, "HF_HOME": folder, "FLASHINFER_WORKSPACE_BASE": folder, **variables}
    return profile(folder / "capture", *command, gpu=gpu, env=env, cwd=folder, timeout=PATIENCE)


def simulate(folder, gpu, *command, **variables):
    run = attempt(folder, gpu, *command, **variables)
    run.sound()
    return run


def serve(folder, environment, name, options, start=simulate, **variables):
    python = python_of(environment)
    command = [python, HERE / "programs/serve.py", hollow(name, python, folder)]
    gpu = f"h100x{options.get('tensor_parallel_size', 1)}"
    run = start(folder, gpu, *command, json.dumps(options), **variables)
    assert json.loads(re.search(r"^lengths: (.*)", run.stdout, re.M)[1]) == SERVED
    return run


def number_after(label, run):
    found = re.search(re.escape(label) + r" ?([\d,]*\.?\d+)", run.stdout + run.stderr)
    return float(found[1].replace(",", ""))
