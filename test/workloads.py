"""The PyTorch programs that several tests run."""

import json
from pathlib import Path

from harness import output_of, profile

PROGRAMS = Path(__file__).parent / "frameworks/programs"
MODELS = PROGRAMS / "models.py"
NETS_PROGRAM = PROGRAMS / "nets.py"
NETS = ["mlp", "convolutional", "transformer"]
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
# In float32. The published counts, or for the others the sum of their layers' shapes.
PARAMETERS = {
    "mlp": 1025 * 4096 + 4097 * 10,
    "gpt2": 124_439_808 - 10 * 7_087_872,  # two of the twelve blocks
    "resnet": 25_557_032,
    "lstm": sum(2 * (1024 * (inputs + 128 + 2) + 128 * 256) for inputs in (96, 256)),
    "loader": 513 * 512,
    "graph": 257 * 256 + 257 * 8,
}
PACKAGES = {"resnet": "torchvision", "gpt2": "transformers"}
STEERING = PROGRAMS / "steering.py"
# Each with the package that it needs.
STEERING_JOBS = {
    "selections": "torch",
    **dict.fromkeys(["greedy", "sampled", "beams", "experts"], "transformers"),
    **dict.fromkeys(["full_mask", "padded", "packed"], "transformers"),
    "mask_rcnn": "torchvision",
    **dict.fromkeys(["schedulers", "euler_pipeline", "dpm_pipeline", "flow_pipeline"], "diffusers"),
    **dict.fromkeys(["sft_padded", "sft_packed"], "trl"),
}


def steering_in(output):
    lines = [json.loads(line) for line in output.splitlines() if line.startswith('{"job"')]
    return {line["job"]: line for line in lines}


def assert_steers_as_on_the_cpu(python, capture, jobs):
    expected = steering_in(output_of(python, STEERING, "cpu", *jobs))
    run = profile(capture, python, STEERING, "cuda", *jobs)
    run.sound()
    seen = steering_in(run.stdout)
    for job in jobs:
        assert len(expected[job]["shapes"]) > 30
        assert seen[job] == expected[job]


def said(run):
    """The objects that the program's processes printed, by PID."""
    lines = [json.loads(line) for line in run.stdout.splitlines() if line.startswith('{"')]
    return {line["pid"]: line for line in lines}


def own_lines(site):
    return [frame["line"] for frame in site["stack"] if (frame["file"] or "").endswith("train.py")]
