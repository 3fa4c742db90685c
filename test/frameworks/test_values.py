"""Values that steer a PyTorch program on the simulator. The workloads suite has the larger jobs."""

import json
import textwrap

import pytest

from gating import check, message
from harness import profile
from workloads import assert_steers_as_on_the_cpu


@pytest.fixture
def simulate(torch_python, capture, tmp_path):
    """Runs train.py, and gives what it printed and the caveat of each line that has one."""

    def run(code, *options):
        (file := tmp_path / "train.py").write_text(textwrap.dedent(code))
        done = profile(capture, torch_python, file, options=options)
        caveats = [c for c in done.sound()["simulated"]["caveats"] if "train.py:" in c]
        lines = {int(c.partition("train.py:")[2].split()[0].rstrip(",")): c for c in caveats}
        return json.loads(done.stdout), lines

    return run


def test_jobs_have_the_shapes_that_they_have_on_the_cpu(python_with, capture):
    jobs = ["selections", "beams", "padded", "experts", "schedulers"]
    assert_steers_as_on_the_cpu(python_with("diffusers", "cu13"), capture, jobs)


@pytest.mark.cuda12
def test_only_an_unknown_value_that_reaches_the_host_is_a_caveat(simulate, capture):
    seen, caveats = simulate("""\
        import json, torch
        layer, ids = torch.nn.Linear(64, 64).cuda(), torch.arange(8, device="cuda")
        loss = layer(torch.ones(8, 64, device="cuda")).sum()
        seen = [ids[ids % 3 > 0].tolist(), torch.isin(5, ids).item(), (2**ids)[-1].item()]
        seen.append(0 < loss.item() < 1)
        print(loss.item(), file=open("/dev/null", "w"))  # gpumem: accept
        ids[:2] = layer(torch.ones(2, 64, device="cuda")).argmax(1)
        seen.append(ids[2:].tolist())
        seen.append(max(ids[:2].tolist()) < 64)
        optimizer, scaler = torch.optim.Adam(layer.parameters()), torch.amp.GradScaler()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        seen.append(len(optimizer.state))
        print(json.dumps(seen))
        """)
    assert seen == [[1, 2, 4, 5, 7], True, 128, True, [2, 3, 4, 5, 6, 7], True, 2]
    assert set(caveats) == {5, 9, 12}
    assert "between 0 and 1" in caveats[5]
    assert "spread evenly" in caveats[9]
    assert "no gradient overflows" in caveats[12]
    assert "gpumem_values" not in (capture / "report.json").read_text()

    strict = ["--max-peak", "1GiB", "--strict", "--accept", "cuBLAS", "--accept", "registers"]
    strict += ["--accept", "train.py:5"]
    assert "train.py:9" in message(check(capture, *strict, "--accept", "train.py:12", status=3))
    check(capture, *strict, "--accept", "train.py:12", "--accept", "train.py:9", status=0)


def test_worst_values_rules_and_what_is_freed(simulate):
    code = """\
        import json, torch
        scores = torch.nn.Linear(8, 8).cuda()(torch.ones(1000, 8, device="cuda"))
        loads = scores.topk(2).indices.flatten().bincount().sort().values.tolist()
        seen = [loads, len(scores[scores > 0.9])]
        seen.append([scores.sum().item() for _ in range(4)])
        counter, graph = torch.zeros(1, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            counter += 1
        counter.zero_()
        graph.replay()
        counter.item()
        held = torch.cuda.memory_allocated()
        try:
            torch.ones(1 << 20, 1, device="cuda") * torch.ones(1 << 20, device="cuda")
        except torch.OutOfMemoryError:
            seen.append(torch.cuda.memory_allocated() - held)
        print(json.dumps(seen))
        """
    seen, caveats = simulate(code, "--values", "worst", "--read-back", "train.py:5=2.5x3,0")
    # Each expert gets one row, and the same two get all the rest.
    assert seen == [[1] * 6 + [997] * 2, 8000, [2.5, 2.5, 2.5, 0], 0]
    assert "keeps every element" in caveats[4]
    assert "--read-back" in caveats[5]
    assert "changed no small tensor" in caveats[11]


def test_a_dense_tensor_can_be_made_sparse_or_nested(simulate):
    seen, _ = simulate("""\
        import json, torch
        dense = torch.eye(20, device="cuda")
        made = [dense.to_sparse(), dense.to_sparse_csr(), dense.long().to_sparse()]
        rows = torch.nested.nested_tensor([dense, dense[:5]]).unbind()
        print(json.dumps([[one.values().numel() for one in made], [len(one) for one in rows]]))
        """)
    assert seen == [[20, 20, 20], [20, 5]]
