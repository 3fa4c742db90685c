"""Each item of advice is followed, and what it really saves is compared with what it said."""

import textwrap

import pytest
from advising import OTHER_CASES, TRADES, assert_advises, assert_each_item_pays

from harness import FRAMEWORKS, MiB, existing, profile
from workloads import EXPANDABLE

ALL = {"lower_precision", "smaller_batch", "checkpoint_layers"}
MODELS = {
    "gpt2": {*ALL, "chunked_loss", "kept_after_last_use"},
    "resnet": {*ALL, "gradients_kept"},
    "llama": {*ALL, "chunked_loss"},
}


@pytest.fixture(autouse=True)
def keep_bytecode(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def python(environment="cu13"):
    return existing(FRAMEWORKS / environment / "bin/python")


@pytest.mark.parametrize("case", OTHER_CASES)
def test_a_mistake_is_named_and_priced(case, tmp_path):
    assert_advises(case, python(), tmp_path)


@pytest.mark.parametrize("case", ["validation", "teacher", "stored_error"])
def test_the_oldest_pytorch_gets_the_same_advice(case, tmp_path):
    assert_advises(case, python("cu12"), tmp_path)


@pytest.mark.parametrize("model", MODELS)
def test_following_each_item_gives_its_saving(model, tmp_path):
    assert_each_item_pays(model, MODELS[model], python(), tmp_path)


@pytest.mark.parametrize("env", [{}, EXPANDABLE], ids=["default", "expandable"])
def test_a_model_finishes_on_a_card_of_the_size_that_it_needs(env, tmp_path):
    """GPT-2 with a ballast, so that it is too large for a T4. A limit leaves out the context."""
    program = tmp_path / "heavy.py"
    program.write_text(
        "import runpy, sys, torch\n"
        "ballast = torch.empty(7 << 30, dtype=torch.uint8, device='cuda')\n"
        f"sys.path.append({str(TRADES.parent)!r})\n"
        f"runpy.run_path({str(TRADES)!r})\n"
    )

    def run(name, gpu, *options):
        return profile(
            tmp_path / name, python(), program, "gpt2", gpu=gpu, options=options, env=env
        )

    past = run("past", "t4", "--past-oom").sound()
    [device] = past["devices"]
    assert device["needs"] > device["capacity"]
    for share, status in [(1, 0), (0.98, 1)]:
        limit = int(share * device["needs"]) - past["simulated"]["context"]
        assert run(str(status), "l4", "--limit", limit).status == status


def run_code(code, folder, *launcher, **options):
    (folder / "train.py").write_text(textwrap.dedent(code) + "import time; time.sleep(0.1)\n")
    return profile(folder / "capture", python(), *launcher, folder / "train.py", **options).sound()


def test_layers_within_a_compiled_region_keep_their_module(tmp_path):
    code = """
        import torch
        from torch import nn
        layers = [nn.Linear(512, 2048), nn.Linear(2048, 1024), nn.Linear(1024, 256)]
        model = torch.compile(nn.Sequential(*layers).cuda())
        model(torch.randn(4096, 512, device="cuda")).sum().backward()
    """
    layers = {layer["name"]: layer for layer in run_code(code, tmp_path)["layers"]}
    kept = [
        layers[f"_orig_mod.{n}"]["activations"] + layers[f"_orig_mod.{n}"]["cached"] for n in "012"
    ]
    assert kept == [4096 * width * 4 for width in (2048, 1024, 256)]


@pytest.mark.parametrize("wrap", ["FullyShardedDataParallel(model)", "fully_shard(model)"])
def test_gathered_weights_are_parameters(wrap, tmp_path):
    code = f"""
        import os, torch
        from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        torch.distributed.init_process_group("nccl")
        model = torch.nn.Sequential(torch.nn.Linear(4096, 4096, bias=False, device="cuda"))
        model = {wrap}
        with torch.no_grad():
            model(torch.randn(16384, 4096, device="cuda"))
    """
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2]
    by_type = run_code(code, tmp_path, *launcher, gpu="h100x2")["devices"][0]["by_type"]
    assert by_type["activations"] == 256 * MiB
    assert by_type["parameters"] >= (32 + 64) * MiB


def test_the_page_divides_a_trainers_run_by_phase_and_layer(browser, capture):
    profile(capture, python(), TRADES, "llama").sound()
    page = browser.report(capture)
    assert page.tab.get_by_role("application").count() == 1  # none for its little pinned memory
    # Each of the six layers keeps this result, of 8 x 1024 x 2816 floats.
    boxes = page.boxes()
    assert ("model.layers.0-5.mlp.up_proj", 6 * 8 * 1024 * 2816 * 4) in boxes
    assert "step/forward" in dict(boxes)
    page.choose("Stack by", "phase and layer")
    assert "step/forward: model.layers.0-5.mlp" in page.legend()
