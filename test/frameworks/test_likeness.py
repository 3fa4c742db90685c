"""Each workload's simulated peaks beside those on the machine's GPU. Its result has both."""

import pytest

from harness import HARDWARE, profile, profile_like
from workloads import (
    EXPANDABLE,
    MODELS,
    PACKAGES,
    PARAMETERS,
    PROGRAMS,
    STEERING,
    STEERING_JOBS,
    said,
    steering_in,
)

# These guesses are of memory that lies outside PyTorch's pool.
OUTSIDE_THE_POOL = ("cuBLAS takes for itself", "NCCL's buffers")
ZOO = {
    **{
        f"vision-{job}": "torchvision"
        for job in (
            *("resnet50", "resnet50-autocast", "resnet50-inference", "resnet50-benchmark"),
            *("vgg16", "mnasnet1_0", "efficientnet_b0-autocast", "convnext_tiny"),
            "vit_b_16-autocast",
        )
    },
    **dict.fromkeys(["recurrent-LSTM", "recurrent-GRU"], "torch"),
    **dict.fromkeys(["llama-trainer", "llama-generate", "llama-compiled"], "accelerate"),
}

pytestmark = pytest.mark.skipif(not HARDWARE, reason="it compares with a real GPU")


def peaks(run):
    device = run.sound()["devices"][0]
    pool = device["in_use"]
    return {"in_use": pool["peak"], "reserved": pool["reserved_peak"], "peak": device["peak"]}


@pytest.fixture
def on_both(gpu, tmp_path, record_property):
    """Runs a command on the GPU and on the simulator's profile of it, and records their peaks."""

    def run(*command, env=None):
        real = gpu.profile(*command, env=env or {})
        card = profile_like(real.sound()["devices"][0]["name"])
        simulated = profile(tmp_path / "simulated", *command, gpu=card, env=env or {})
        for figure, expected in peaks(real).items():
            record_property(figure, {"real": expected, "simulated": peaks(simulated)[figure]})
        record_property("caveats", simulated.report["simulated"]["caveats"])
        record_property("nvidia_smi", real.report.get("nvidia_smi"))
        return real, simulated

    return run


@pytest.mark.parametrize("work", [*PARAMETERS, "expandable"])
def test_a_simulated_peak_with_no_caveat_is_within_one_percent(on_both, python_with, work):
    model, env = ("mlp", EXPANDABLE) if work == "expandable" else (work, {})
    real, simulated = on_both(python_with(PACKAGES.get(model, "torch")), MODELS, model, env=env)

    too_far = {}
    for figure, expected in peaks(real).items():
        caveats = [
            caveat
            for caveat in simulated.report["simulated"]["caveats"]
            if figure == "peak" or not any(words in caveat for words in OUTSIDE_THE_POOL)
        ]
        error = peaks(simulated)[figure] / expected - 1
        if abs(error) > 0.01 and not caveats:
            too_far[figure] = error
    assert too_far == {}


@pytest.mark.parametrize("job", STEERING_JOBS)
def test_a_job_that_steers_by_values_has_the_shapes_that_it_has_on_the_gpu(
    on_both, python_with, job
):
    real, simulated = on_both(python_with(STEERING_JOBS[job]), STEERING, "cuda", job)
    assert steering_in(simulated.stdout)[job]["shapes"] == steering_in(real.stdout)[job]["shapes"]


@pytest.mark.parametrize("job", ZOO)
def test_a_whole_model_equals_pytorchs_counters_and_can_be_simulated(on_both, python_with, job):
    real, _ = on_both(python_with(ZOO[job]), PROGRAMS / "zoo.py", job)
    [theirs] = said(real).values()
    assert [peaks(real)["in_use"], peaks(real)["reserved"]] == theirs["peaks"]
