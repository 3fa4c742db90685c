"""What gpumem adds to whole jobs of Hugging Face's, beside PyTorch's own history."""

from pathlib import Path

from measure import scratch
from turns import TORCH_PYTHON, take_turns

JOB = Path(__file__).with_name("llama_job.py")


def jobs():
    if not TORCH_PYTHON.exists():
        return print("skipped: the jobs need scripts/frameworks")
    for work, label in {"train": "Trainer step", "generate": "generated token"}.items():
        with scratch() as folder:
            turns = take_turns(folder, [JOB, work], {"on": [], "off": ["--layers", "off"]}, 20)
        turns.row(f"{label} of {turns.alone():.0f} ms, added", "on")
        turns.row("  with --layers off", "off")
