"""The PyTorch programs that several tests run."""

import json
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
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


def said(run):
    """The objects that the program's processes printed, by PID."""
    lines = [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]
    return {line["pid"]: line for line in lines}


def own_lines(site):
    return [frame["line"] for frame in site["stack"] if (frame["file"] or "").endswith("train.py")]
