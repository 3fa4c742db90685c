"""What is a framework's to keep, and whose pool is unseen, whatever stacks are recorded."""

import json
import re

import pytest
from look_alikes import LookAlikes

from gating import check, message
from harness import PYTHON_PATH, findings, kinds, profile, sizes

GiB = 1 << 30
TORCH = "libtorch_cuda.so"
CUPY_POOL = ["cupy/cuda/memory.cpython-311.so", "cupy_backends/cuda/api/runtime.cpython-311.so"]
CUDNN = ["libcudnn.so.9", "libcudnn_graph.so.9"]
KEPT = [
    ("device", TORCH, "libcublas.so.13"),
    ("device", TORCH, *CUDNN),
    ("pinned", TORCH, *CUDNN),
    ("device", TORCH, "libcufft.so.12"),
    ("device", "libtorch_cuda_linalg.so", "libmerged.so:cusolverWithoutStandIn"),
    ("device", "libtensorflow_cc.so.2", *CUDNN),
    ("pinned", TORCH),
    ("pinned", "xla_cuda_plugin.so"),
    ("pinned", "cupy/cuda/pinned_memory.cpython-311.so", CUPY_POOL[1]),
    ("device", *CUPY_POOL),
    ("managed", "libbitsandbytes_cuda130.so"),
]
LEAKED = [
    ("device", "libmine.so", *CUDNN),
    ("device", TORCH, "libmine.so", *CUDNN),
    ("device", TORCH, "libnccl.so.2"),
    ("device", CUPY_POOL[1]),
    ("device", "libbitsandbytes_cuda130.so"),
    ("managed", "libmine.so"),
    ("pinned", "libmine.so"),
    ("pinned", TORCH, "libmine.so"),
    ("pinned", "libtorch_cuda/libmine.so"),
]
STACKS = ["all", "native", "python", "none"]


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return LookAlikes(tmp_path_factory.mktemp("libraries"))


@pytest.fixture
def run(capture):
    def with_lines(*lines, options=()):
        return profile(capture, *LookAlikes.command(*lines), options=options, env=PYTHON_PATH)

    return with_lines


def leaked(report):
    others = {other["memory"]: other for other in report["other_memory"]}
    held = {"device": report["devices"][0], **others}
    left = report["memory"]["num_bytes"] % GiB
    assert left == (1 << len(KEPT + LEAKED)) - 1
    return {memory: sum(sizes(one["leaks"])) for memory, one in held.items()}


def planted(libraries):
    """Each chain has a bit of its own in the sums."""
    lines, expected = [], dict.fromkeys(["device", "managed", "pinned"], 0)
    for bit, (memory, *chain) in enumerate(KEPT + LEAKED):
        lines.append(libraries.take(memory, 1 << bit, *chain))
        expected[memory] += 1 << bit if bit >= len(KEPT) else 0
    return lines, expected


@pytest.mark.parametrize("stacks", STACKS)
def test_leaks_are_the_same_whatever_stacks_are_recorded(run, libraries, stacks):
    lines, expected = planted(libraries)
    report = run("hand_out(allocate(1 << 30), 5)", *lines, options=["--stacks", stacks]).sound()
    assert leaked(report) == expected
    frames = [frame for site in report["devices"][0]["leaks"] for frame in site["stack"]]
    assert any("library" in frame for frame in frames) == (stacks in ("all", "native"))


def test_leaks_are_the_same_when_the_capture_has_no_room_for_stacks(run, libraries):
    lines, expected = planted(libraries)
    fill = "for line in range(3000): exec('\\n' * line + 'spike(1)')"
    report = run(fill, *lines, options=["--max-capture", "1MiB"]).sound()
    assert "too_many_sites" in kinds(report)
    assert leaked(report) == expected


def test_a_tidy_scope_leaves_out_what_a_framework_keeps(run, libraries):
    result = run(
        "import gpumem",
        "with gpumem.tidy('work'):",
        "    " + libraries.take("device", 100, TORCH, *CUDNN),
        "    " + libraries.take("device", 7, "libmine.so"),
    )
    [finding] = findings(result.sound(), "untidy")
    assert "did not free 7 B" in finding["message"]


@pytest.mark.parametrize("stacks", ["all", "none"])
@pytest.mark.parametrize(("name", "chain"), [("CuPy", CUPY_POOL), ("RMM", ["librmm.so"])])
def test_a_pool_that_cannot_be_seen_into_is_named(run, libraries, name, chain, stacks):
    result = run(libraries.take("device", 500, *chain), options=["--stacks", stacks])
    [finding] = findings(result.sound(), "pool_unseen")
    assert re.search(f"into {name}'s pool: .*version.* So in_use is not known", finding["message"])
    check(result.capture, "--max-in-use", "1GiB", status=3)


def test_beside_an_unseen_pool_a_limit_on_in_use_is_judged_by_a_range(capture, libraries):
    theirs = LookAlikes.command(libraries.take("device", 500, *CUPY_POOL))
    ours = ["hand_out(allocate(1000), 100)", f"import subprocess; subprocess.run({theirs})"]
    report = profile(capture, *LookAlikes.command(*ours), env=PYTHON_PATH).sound()
    assert "in_use leaves it out" in findings(report, "pool_unseen")[0]["message"]
    assert report["devices"][0]["in_use"]["peak"] == 100
    check(capture, "--max-in-use", 99, status=1)
    assert "cannot see into" in message(check(capture, "--max-in-use", 599, status=3))
    check(capture, "--max-in-use", 600, status=0)


@pytest.mark.parametrize("stacks", ["all", "none"])
@pytest.mark.parametrize(
    ("library", "advice"),
    [
        ("libc10_cuda.so", None),
        ("libmine.so", ""),
        ("xla_cuda_plugin.so", "; with --memory-growth on, JAX takes memory as it needs it"),
    ],
)
def test_only_what_may_be_a_pool_is_taken_up_front(run, libraries, library, advice, stacks):
    result = run(
        libraries.take("device", 60 * GiB, library),
        "import gpumem, json; print(json.dumps(gpumem.get_memory_growth(0)))",
        options=["--stacks", stacks],
    )
    grows = advice is None
    assert (result.sound()["devices"][0]["memory_growth"], json.loads(result.stdout)) == (
        grows,
    ) * 2
    said = [one["message"] for one in findings(result.report, "preallocated")]
    assert [one.partition("program needs")[2] for one in said] == ([] if grows else [advice])
