"""PyTorch's layers, phases and operators, in scripts that know nothing of gpumem."""

import re

import pytest

from harness import FRAMEWORKS, GPUMEM, findings, output_of, profile
from workloads import NETS, NETS_PROGRAM, said

STATE = ["parameters", "parameter_gradients", "updater_state"]


@pytest.fixture
def python(torch_python):
    return torch_python


def by_name(report):
    return {layer["name"]: layer for layer in report["layers"]}


def calls(report):
    return {scope["name"]: scope["calls"] for scope in report["scopes"] if "step" in scope["name"]}


@pytest.mark.cuda12
@pytest.mark.parametrize("net", NETS)
@pytest.mark.first_case_in_ci
def test_each_layers_state_is_its_tensors(gpu, python, net):
    run = gpu.profile(python, NETS_PROGRAM, net, 64)
    report = run.sound()
    layers = by_name(report)
    ours = {name: [layer[key] for key in STATE] for name, layer in layers.items()}
    [theirs] = [line["layers"] for line in said(run).values()]
    assert {name: state for name, state in ours.items() if any(state)} == theirs
    device = report["devices"][0]
    assert sum(device["by_type"].values()) == device["in_use"]["peak"]
    assert device["by_type"]["parameters"] == sum(state[0] for state in theirs.values())
    assert calls(report) == {
        f"step{part}": 3 for part in ("", "/forward", "/backward", "/optimizer")
    }
    assert report["steps"] == {"scope": "step", "count": 3}
    if net == "convolutional":
        # It pools 64 x 32 x 64 x 64 floats to a quarter, and keeps each one's 64-bit index.
        pool, size = layers["0.3"], 64 * 32 * 64 * 64 * 4
        figures = [pool[key] for key in ("type", "activations", "cached", "activation_gradients")]
        assert figures == ["MaxPool2d", size // 4, size // 2, size]
    if net == "mlp":
        # cuBLAS's workspace, which PyTorch 2.8 keeps for good, is no layer's.
        assert (layers["0"]["activations"], layers["0"]["cached"]) == (64 * 3000 * 4, 0)


def test_each_type_follows_its_rule(script):
    report = script("""
        import torch
        def block(kib): return torch.empty(kib << 8, device="cuda")
        class Rule(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                block(1)
                ctx.save_for_backward(block(2))
                return block(4)
            @staticmethod
            def backward(ctx, grad):
                block(16)
                return block(8)
        class Layer(torch.nn.Module):
            def forward(self, x): return Rule.apply(x)
        model = torch.nn.ModuleDict({"inner": Layer()})
        x = block(8).requires_grad_()
        for _ in range(3):
            y = model.inner(x + 1)
            torch.nn.MSELoss()(y, y.detach()).backward()
    """).sound()
    layer = by_name(report)["ModuleDict.inner"]
    keys = ["type", "cached", "activations", "activation_gradients", "working"]
    assert [layer[key] for key in keys] == ["Layer", 2 << 10, 4 << 10, 8 << 10, 16 << 10]
    assert sorted(by_name(report)) == ["MSELoss", "ModuleDict.inner"]


def test_a_module_that_first_runs_in_a_later_backward_pass_is_followed(script):
    code = """
        import torch
        from torch.utils.checkpoint import checkpoint
        def block(kib): return torch.empty(kib << 8, device="cuda")
        class Layer(torch.nn.Module):
            def forward(self, x):
                block(64 if torch._C._current_graph_task_id() >= 0 else 1)
                return x.sin()
        model = torch.nn.ModuleDict({"inner": Layer()})
        x = block(8).requires_grad_()
        for step in range(5):
            y = checkpoint(model.inner, x, use_reentrant=True) if step == 3 else model.inner(x)
            (y + x).sum().backward()
    """
    report = script(code).sound()
    assert by_name(report)["ModuleDict.inner"]["working"] == 64 << 10
    assert calls(report)["step/backward"] == 5


def test_a_gradient_has_the_line_of_its_own_code_though_that_reuses_an_address(script):
    run = script("""
        import torch
        leaves, addresses = [torch.empty(n << 8, device="cuda") for n in range(1, 9)], set()
        for number, x in enumerate(leaves, 1):
            code = compile("x.requires_grad_().sin().sum().backward()", f"made_{number}.py", "exec")
            addresses.add(id(code))
            exec(code)
            del code
        print(len(addresses))
        last = torch.empty(1 << 20, device="cuda")
    """)
    assert int(run.stdout) < 8
    made = {
        site["bytes"]: frame["file"]
        for site in run.sound()["devices"][0]["in_use"]["at_peak"]
        for frame in site["stack"]
        if (frame["file"] or "").startswith("made_")
    }
    assert made == {number << 10: f"made_{number}.py" for number in range(1, 9)}


@pytest.mark.cuda12
def test_a_temporary_within_an_operator_has_its_shape(script):
    report = script("""
        import torch
        x, weight = torch.empty(64, 32, 256, device="cuda"), torch.empty(512, 256, device="cuda")
        # It makes its input contiguous, views that as a matrix, and views the product back.
        torch.nn.functional.linear(x.transpose(0, 1), weight.requires_grad_())
    """).sound()
    shapes = [tensor["shape"] for tensor in report["devices"][0]["tensors"]]
    assert [32, 64, 256] in shapes
    assert [32, 64, 512] in shapes


def test_with_layers_off_there_are_tensors_and_no_layers(script):
    code = "import torch; torch.nn.Linear(128, 128, bias=False).cuda()"
    report = script(code, options=["--layers", "off"]).sound()
    assert (report["layers"], report["scopes"]) == ([], [])
    assert report["devices"][0]["in_use"]["peak"] == 128 * 128 * 4


LOOPS = {
    "inference": ("with torch.no_grad(): kept.append(model(x))", {"": 10, "/forward": 10}),
    "accumulation": (
        "model(x).sum().backward(); model(x).sum().backward(); optimizer.step()",
        {"": 10, "/forward": 20, "/backward": 20, "/optimizer": 10},
    ),
    "closure": (
        "optimizer.step(lambda: model(x).sum().backward())",
        {"": 10, "/forward": 10, "/backward": 10},
    ),
}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.first_case_in_ci
def test_each_iteration_is_a_step(script, loop):
    body, expected = LOOPS[loop]
    report = script(f"""
        import torch
        model = torch.nn.Sequential(*[torch.nn.Linear(128, 128) for _ in range(3)]).cuda()
        optimizer, kept = torch.optim.SGD(model.parameters()), []
        x = torch.empty(8, 128, device="cuda")
        for _ in range(10):
            {body}
    """).sound()
    assert {part: calls(report)[f"step{part}"] for part in expected} == expected
    assert report["devices"][0]["growth_per_step"] == (4096 if loop == "inference" else 0)


def test_steps_stop_an_endless_loop_and_operators_show_where_they_ran(script):
    code = """
        import torch
        model, forgotten = torch.nn.Linear(8, 8).cuda(), torch.ones(8, 8)
        optimizer = torch.optim.SGD(model.parameters())
        while True:
            model((forgotten @ forgotten).cuda()).sum().backward()
            optimizer.step()
    """
    run = script(code, options=["--steps", 3, "--log-placement=/dev/null"], books=False)
    assert (run.sound()["stopped"], calls(run.report)["step/optimizer"]) == ("steps", 3)
    log = output_of(GPUMEM, "report", run.capture, "--format", "placement")
    places = re.findall(r"Executing op (aten::\w+) in device \S+device:(\S+) ", log)
    assert places.count(("aten::matmul", "CPU:0")) == places.count(("aten::linear", "GPU:0")) == 3


def test_the_programs_own_step_and_a_second_model_are_kept_apart(script):
    report = script("""
        import gpumem, torch, weakref
        for width in (128, 256):
            model = torch.nn.Sequential(torch.nn.Linear(width, width, bias=False)).cuda()
            for _ in range(2):
                with gpumem.scope("step"):
                    model(torch.empty(1, width, device="cuda")).sum().backward()
            gone = weakref.ref(model[0].weight)
            del model
            assert gone() is None
    """).sound()
    gradients = {name: layer["parameter_gradients"] for name, layer in by_name(report).items()}
    assert gradients == {"0": 128 * 128 * 4, "Sequential#2.0": 256 * 256 * 4}
    assert (calls(report)["step"], calls(report)["pytorch step/backward"]) == (4, 4)


def test_training_in_another_thread_is_said_to_be_incomplete(script):
    report = script("""
        import threading, torch
        model = torch.nn.Linear(8, 8).cuda()
        thread = threading.Thread(target=lambda: model(model.weight).sum().backward())
        thread.start()
        thread.join()
    """).sound()
    assert "outside the main thread" in findings(report, "layers_incomplete")[0]["message"]


def test_an_unknown_release_has_no_layers_and_says_so(capture, python_with, tmp_path):
    python = python_with("torch", "cu12")
    [packages] = (FRAMEWORKS / "cu12/lib").glob("*/site-packages")
    (tmp_path / "nvidia").symlink_to(packages / "nvidia")
    output_of("cp", "-rs", packages / "torch", tmp_path)
    version = tmp_path / "torch/version.py"
    text = version.read_text().replace("'2.8.0", "'2.99.0")
    version.unlink()
    version.write_text(text)
    code = "import torch; torch.nn.Linear(8, 8).cuda()(torch.ones(8, device='cuda'))"
    report = profile(capture, python, "-c", code, env={"PYTHONPATH": tmp_path}).sound()
    assert "PyTorch 2.99.0" in findings(report, "no_layers")[0]["message"]
    assert (report["layers"], report["devices"][0]["in_use"]["peak"] > 0) == ([], True)
