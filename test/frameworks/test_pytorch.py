"""PyTorch's pool. That our figures equal its own in the same run proves the accounting; it does not
show that the simulator is like a GPU."""

import json
import textwrap

import pytest

from harness import (
    PYTHON_PATH,
    SOURCES,
    MiB,
    execute,
    findings,
    functions,
    profile,
    sizes,
    text_of,
)

COUNTERS = SOURCES / "torch_counters.py"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


@pytest.fixture
def script(gpu, torch_python, tmp_path):
    """Runs train.py, whose first line is the imports."""

    def run(code, env=None, **options):
        file = tmp_path / "train.py"
        file.write_text("import gpumem, json, torch" + textwrap.dedent(code))
        return gpu.profile(torch_python, file, env={**PYTHON_PATH, **(env or {})}, **options)

    return run


def own_lines(site):
    return [frame["line"] for frame in site["stack"] if (frame["file"] or "").endswith("train.py")]


def assert_equals_its_own_counters(run, processes=1):
    theirs = {
        pid: figures for pid, *figures in map(json.loads, run.stdout.splitlines()[-processes:])
    }
    ours = {}
    for process in run.sound()["processes"]:
        for pool in filter(None, (device["in_use"] for device in process["devices"])):
            assert pool["source"] == "pytorch"
            assert pool["fragmentation"]["reserved"] == pool["reserved_peak"]
            ours[process["pid"]] = [pool["peak"], pool["reserved_peak"]]
    assert ours == theirs
    leaks = [
        site
        for held in run.report["devices"] + run.report["other_memory"]
        for site in held["leaks"]
    ]
    assert not {site["library"] for site in leaks} & {"libc10_cuda.so", "libtorch_cuda.so"}


@pytest.mark.cuda12
@pytest.mark.parametrize("env", [{}, EXPANDABLE], ids=["native", "expandable"])
def test_an_mlp_equals_pytorchs_counters(gpu, torch_python, env):
    assert_equals_its_own_counters(gpu.profile(torch_python, COUNTERS, "mlp", env=env))


@pytest.mark.parametrize("scenario", ["resnet", "gpt2", "lstm", "loader", "graph"])
def test_other_work_equals_pytorchs_counters(gpu, torch_python, scenario):
    package = {"resnet": "torchvision", "gpt2": "transformers"}.get(scenario)
    if (
        not gpu.simulated
        and package
        and execute(torch_python, "-c", f"import {package}").returncode
    ):
        pytest.skip(f"{package} is not installed")
    assert_equals_its_own_counters(gpu.profile(torch_python, COUNTERS, scenario))


def test_each_rank_equals_its_own_counters(gpu, torch_python):
    gpu.need(2)
    torchrun = [torch_python, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2]
    assert_equals_its_own_counters(gpu.profile(*torchrun, COUNTERS, "distributed"), processes=2)


def test_tensors_have_their_lines_and_can_be_asked_about(script):
    run = script("""
        first = torch.empty(1000, dtype=torch.uint8, device="cuda")
        second = torch.empty(3 << 20, dtype=torch.uint8, device="cuda")
        del first
        in_use = gpumem.get_memory_info("cuda:0")["in_use"]
        print(json.dumps([in_use, gpumem.memory()["num_tensors"]]))
    """)
    assert json.loads(run.stdout) == [{"current": 3 * MiB, "peak": 3 * MiB + 1024}, 1]
    pool = run.sound()["devices"][0]["in_use"]
    assert [(s["bytes"], own_lines(s)) for s in pool["at_peak"]] == [(3 * MiB, [3]), (1024, [2])]
    assert "3 MiB from <module> at train.py:3" in run.stderr


def test_with_the_async_backend_each_tensor_is_a_driver_allocation(script):
    code = """
        sizes = [1000, 70_001, 5 << 20]
        kept = [torch.empty(size, dtype=torch.uint8, device="cuda") for size in sizes]
    """
    report = script(code, env={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}).sound()
    [device] = report["devices"]
    assert (device["peak"], device["in_use"]) == (1000 + 70_001 + 5 * MiB, None)
    assert "cudaMallocAsync" in findings(report, "pool_unseen")[0]["message"]


@pytest.mark.parametrize(
    ("ending", "growing"),
    [("loss.backward()", {8: 512}), ("pass", {6: 64 * 256 * 4, 7: 64 * 256 * 4, 8: 512})],
)
def test_a_list_of_losses_is_growth_at_the_lines_that_made_them(script, ending, growing):
    [device] = script(f"""
        layer, losses = torch.nn.Linear(256, 256).cuda(), []
        for _ in range(10):
            with gpumem.scope("step"):
                layer.zero_grad()
                batch = torch.randn(64, 256, device="cuda")
                hidden = layer(batch).relu()
                loss = hidden.sum()
                {ending}
                losses.append(loss)
    """).sound()["devices"]
    assert {own_lines(site)[0]: site["bytes"] for site in device["growing"]} == growing
    assert device["growth_per_step"] == sum(growing.values())


FAILURES = {
    # Each large segment keeps a small tensor, and so cannot go back.
    "fragmented": """
        def tensor(size): return torch.empty(size << 20, dtype=torch.uint8, device="cuda")
        large = [tensor(100) for _ in range(4)]
        del large
        pairs = [(tensor(20), tensor(80)) for _ in range(4)]
        small = [pair[0] for pair in pairs]
        del pairs
        tensor(200)
    """,
    "too_large": """
        weights = torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
        weights.clone()
    """,
    "outside_pool": """
        import driver_api
        torch.empty(1, device="cuda")
        driver_api.allocate(400 << 20)
        torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
    """,
}


@pytest.mark.parametrize(
    ("verdict", "env"), [*((verdict, {}) for verdict in FAILURES), ("too_large", EXPANDABLE)]
)
def test_running_out_gets_a_verdict(script, verdict, env):
    run = script(FAILURES[verdict], env=env, options=["--limit", "500MiB"])
    assert (run.status, "torch.OutOfMemoryError" in run.stderr) == (1, True)
    failure = run.report["out_of_memory"][-1]
    pool = failure["pool"]
    assert (pool["verdict"], failure["recovered"]) == (verdict, False)
    assert own_lines(failure)[-1] == FAILURES[verdict].count("\n")
    assert [pool[key] // MiB for key in ("requested", "in_use", "outside")] == {
        "fragmented": [200, 80, 0],
        "too_large": [300, 300, 0],
        "outside_pool": [200, 0, 400],
    }[verdict]
    if verdict == "fragmented":
        assert (pool["reserved"], pool["largest_free"]) == (400 * MiB, 80 * MiB)
        assert [(s["free"], sizes(s["holders"])) for s in pool["pinned"]] == [
            (80 * MiB, [20 * MiB])
        ] * 4
        assert "tensor" in functions(pool["pinned"][0]["holders"][0])


def test_a_refusal_within_pytorch_is_reported(script):
    report = script("""
        torch.empty(1, device="cuda")
        torch.cuda.set_per_process_memory_fraction(0.001)
        torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
    """).report
    [failure] = report["out_of_memory"]
    assert (failure["requested"], failure["pool"]["verdict"], own_lines(failure)) == (
        1 << 30,
        "pool_limit",
        [4],
    )
    assert not failure["recovered"]


def test_values_that_steer_the_program_get_a_caveat_with_their_line(
    capture, torch_python, tmp_path
):
    (file := tmp_path / "train.py").write_text(
        textwrap.dedent("""\
        import torch, transformers
        config = transformers.LlamaConfig(
            hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2)
        model = transformers.LlamaForCausalLM(config).cuda()
        ids = torch.ones(1, 8, dtype=torch.long, device="cuda")
        ids[ids > 0]
        model(ids, attention_mask=torch.ones_like(ids))
        model.generate(ids, max_new_tokens=2)
        """)
    )
    caveats = profile(capture, torch_python, file).sound()["simulated"]["caveats"]
    lines = {c.split()[2].rstrip(",") for c in caveats if "read values back from kernels" in c}
    assert lines == {"train.py:6", "train.py:7", "train.py:8"}
    assert "train.py:6" in text_of(capture)


def test_pytorchs_own_profiler_still_gets_its_events(script):
    run = script("""
        torch.empty(1, device="cuda")
        only_cpu = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=only_cpu, profile_memory=True) as seen:
            kept = torch.empty(1024, device="cuda"), torch.empty(77, dtype=torch.uint8)
        made = [event for event in seen.events() if event.name == "aten::empty"]
        print([(event.device_memory_usage, event.cpu_memory_usage) for event in made])
    """)
    assert run.stdout.splitlines()[-1] == "[(4096, 0), (0, 77)]"
