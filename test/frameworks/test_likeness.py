"""Each workload's simulated peaks beside those on the machine's GPU.

The errors go into likeness.md, in pytest's base folder.
"""

import pytest

from harness import HARDWARE, profile
from workloads import EXPANDABLE, MODELS, PACKAGES, PARAMETERS

# The first whose word is in the card's name.
PROFILES = {
    "B200": "b200",
    "H200": "h200",
    "H100": "h100",
    "A100": "a100",
    "A10": "a10",
    "L4": "l4",
    "4090": "rtx4090",
    "T4": "t4",
}
# These guesses are of memory that lies outside PyTorch's pool.
OUTSIDE_THE_POOL = ("cuBLAS takes for itself", "NCCL's buffers")
HEADING = "| GPU | Work | Figure | Real | Simulated | Error | Caveats |\n" + "|---" * 7 + "|\n"

pytestmark = pytest.mark.skipif(not HARDWARE, reason="it compares with a real GPU")


def peaks(run):
    device = run.sound()["devices"][0]
    pool = device["in_use"]
    return {"in_use": pool["peak"], "reserved": pool["reserved_peak"], "peak": device["peak"]}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    with open(tmp_path_factory.getbasetemp() / "likeness.md", "w") as file:
        file.write(HEADING)
        yield file


@pytest.mark.parametrize("work", [*PARAMETERS, "expandable"])
def test_a_simulated_peak_with_no_caveat_is_within_one_percent(
    gpu, python_with, table, tmp_path, capsys, work
):
    model, env = ("mlp", EXPANDABLE) if work == "expandable" else (work, {})
    command = [python_with(PACKAGES.get(model, "torch")), MODELS, model]
    real = gpu.profile(*command, env=env)
    card = real.sound()["devices"][0]["name"]
    alike = [key for word, key in PROFILES.items() if word in card.replace("-", " ").split()]
    if not alike:
        pytest.skip(f"the simulator has no profile of the {card}")
    simulated = profile(tmp_path / "simulated", *command, gpu=alike[0], env=env)

    too_far = {}
    for figure, expected in peaks(real).items():
        caveats = [
            caveat
            for caveat in simulated.report["simulated"]["caveats"]
            if figure == "peak" or not any(words in caveat for words in OUTSIDE_THE_POOL)
        ]
        ours = peaks(simulated)[figure]
        error = ours / expected - 1
        row = (
            f"| {card} | {work} | {figure} | {expected} | {ours} | {error:+.2%} | {len(caveats)} |"
        )
        print(row, file=table)
        with capsys.disabled():
            print(row)
        if abs(error) > 0.01 and not caveats:
            too_far[figure] = error
    assert too_far == {}
