"""Checks advice against what following it really saves, by PyTorch's own counters."""

import re

from harness import profile
from workloads import PROGRAMS, said

MISTAKES = PROGRAMS / "mistakes.py"
TRADES = PROGRAMS / "trades.py"
# Each case's kind, and words of its message.
QUICK_CASES = {
    "optimizer_temporaries": ("optimizer_temporaries", "fused=True"),
    "validation": ("unused_graph", "torch.no_grad()"),
    "teacher": ("kept_after_last_use", "`scores` (fp32, 8192 x 32000)"),
    "retry": ("held_by_exception", "after the `except` block"),
    "stranded": ("fragmentation", "expandable_segments:True"),
    "reference_cycle": ("reference_cycle", "`step.features`"),
}
OTHER_CASES = {
    "rmsprop_temporaries": ("optimizer_temporaries", "foreach=False"),
    "stored_losses": ("graph_kept_by_result", "`losses` keeps it"),
    "running_total": ("unused_graph", "torch.no_grad()"),
    "distillation": ("unused_graph", "torch.no_grad()"),
    "phases": ("unused_graph", "set_grad_enabled"),
    "retained_graph": ("retained_graph", "retain_graph=True"),
    "function_context": ("graph_kept_by_result", "`Square`"),
    "stored_error": ("held_by_exception", "`errors[0]`"),
    "loaded_checkpoint": ("weights_copy", "`state`"),
    "best_weights": ("weights_copy", "`best`"),
    "late_zeroing": ("gradients_kept", "zero_grad()"),
    "zeroed_gradients": ("gradients_kept", "set_to_none=False"),
    "kept_slices": ("view_keeps_block", ".clone()"),
    "gathered_predictions": ("results_kept_on_card", "`predictions[...]`"),
    "remembered_attribute": ("kept_after_last_use", "`model.0-3.weights`"),
    "finished_encoder": ("kept_after_last_use", "`encoder`"),
    "held_logits": ("kept_after_last_use", "`logits` (fp32, 4096 x 32000)"),
}


def own_peaks(run):
    [peaks] = [line["peaks"] for line in said(run).values()]
    return dict(zip(["in_use", "peak"], peaks))


def free_advice(report):
    return [item["message"] for item in report["advice"] if item["cost"] == "none"]


def marked_line(case):
    lines = MISTAKES.read_text().splitlines()
    [line] = [n for n, text in enumerate(lines, 1) if re.search(rf"# at: .*\b{case}\b", text)]
    return line


def assert_advises(case, python, folder, gpu="h100"):
    kind, words = {**QUICK_CASES, **OTHER_CASES}[case]
    wrong, cured = (
        profile(folder / name, python, MISTAKES, case, name, gpu=gpu, options=["--advise"])
        for name in ("wrong", "cured")
    )
    item = next(item for item in wrong.report["advice"] if item["kind"] == kind)
    assert words in item["message"]
    assert re.search(rf"(mistakes.py:|line ){marked_line(case)}\b", item["message"])
    saved = own_peaks(wrong)[item["figure"]] - own_peaks(cured)[item["figure"]]
    assert abs(item["saves"] - saved) <= 0.05 * saved
    assert free_advice(cured.sound()) == []


def assert_each_item_pays(model, kinds, python, folder):
    run = profile(folder / "plain", python, TRADES, model, options=["--advise"])
    advice = run.sound()["advice"]
    assert {item["kind"] for item in advice} == kinds
    for item in advice:
        options = ["--layers", "off", "--stacks", "none"]
        followed = profile(
            folder / item["kind"], python, TRADES, model, item["kind"], options=options
        )
        saved = own_peaks(run)[item["figure"]] - own_peaks(followed)[item["figure"]]
        allowed = 0.05 if item["cost"] == "none" else 0.1
        assert abs(item["saves"] - saved) <= allowed * saved, item["kind"]
