"""Advice for PyTorch, and what the report says of its tensors. The workloads have more cases."""

import pytest
from advising import MISTAKES, QUICK_CASES, assert_advises, free_advice, own_peaks

from harness import HARDWARE, MiB, profile, text_of
from workloads import own_lines


@pytest.fixture
def python(torch_python):
    return torch_python


@pytest.mark.parametrize("case", QUICK_CASES)
def test_a_mistake_is_named_and_priced(case, python, tmp_path):
    assert_advises(case, python, tmp_path, None if HARDWARE else "h100")


@pytest.mark.cuda12
def test_advise_changes_no_figure_and_finds_nothing_free_in_a_clean_program(gpu, python, tmp_path):
    advised = gpu.profile(python, MISTAKES, "clean", options=["--advise"])
    plain = profile(tmp_path / "plain", python, MISTAKES, "clean", gpu=None if HARDWARE else "h100")
    assert own_peaks(advised) == own_peaks(plain)
    assert free_advice(advised.sound()) == plain.sound()["advice"] == []
    assert {item["kind"] for item in advised.report["advice"]} >= {"checkpoint_layers"}
    assert "  0-7.1 (GELU), 8 times\n" in text_of(plain.capture)
    # Shapes need no --advise, and names do.
    for run, name in [(advised, "model.0-7.0.weight"), (plain, None)]:
        tensors = run.report["devices"][0]["tensors"]
        [weights] = [
            one for one in tensors if one["type"] == "parameters" and one["site"]["count"] > 1
        ]
        assert (weights["dtype"], weights["shape"]) == ("fp32", [2048, 2048])
        assert (weights["name"] or "").replace("1-7", "0-7") == (name or "")


def test_the_optimizers_temporaries_need_no_advise(gpu, python):
    [item] = gpu.profile(python, MISTAKES, "optimizer_temporaries").sound()["advice"]
    assert (item["kind"], item["cost"]) == ("optimizer_temporaries", "none")


def test_what_the_backward_pass_allocates_names_the_forward_line(script):
    run = script("""
        import torch
        wide = torch.randn(4096, 4096, device="cuda", requires_grad=True)
        row = wide[0]
        row.sum().backward()
    """)
    sites = run.sound()["devices"][0]["in_use"]["at_peak"]
    [gradient] = [
        one for one in sites if one["scope"] == "step/backward" and one["bytes"] >= 64 * MiB
    ]
    assert own_lines(gradient) == [4]
    assert "train.py:4, via SelectBackward0, scope step/backward" in text_of(run.capture)


def test_it_finishes_on_a_card_of_the_size_that_it_needs(python, capture, tmp_path):
    """The freed segments go back under pressure, so it needs much less than it takes."""
    program = tmp_path / "growing.py"
    program.write_text(
        "import torch\n"
        "kept = []\n"
        "for size in range(1500, 6000, 500):\n"
        "    scratch = torch.ones(size << 20, dtype=torch.uint8, device='cuda')\n"
        "    kept.append(torch.ones(size << 18, dtype=torch.uint8, device='cuda'))\n"
    )
    past = profile(capture, python, program, gpu="t4", options=["--past-oom"])
    [device] = past.sound()["devices"]
    assert device["capacity"] < device["needs"] < device["peak"]
    # A limit leaves out the context.
    for share, status in [(1, 0), (0.98, 1)]:
        limit = ["--limit", int(share * device["needs"]) - past.report["simulated"]["context"]]
        assert profile(tmp_path / str(status), python, program, options=limit).status == status
