"""--simulate FILE, with profiles as people write them."""

import json
import sys

import pytest

from harness import (
    GPUMEM,
    PYTHON_PATH,
    ROOT,
    SCRIPT,
    MiB,
    assert_refused,
    execute,
    profile,
)

CARD = [sys.executable, ROOT / "test/hardware/programs/card.py"]
H20 = "name: NVIDIA H20\ncapacity: 95GiB\ncompute_capability: 9.0\nmultiprocessors: 78\n"
# CUDA's numbers for them.
MULTIPROCESSORS, THREADS, MAJOR, MINOR = "16", "39", "75", "76"


def card_of(tmp_path, text, name="Card.yaml"):
    (tmp_path / name).write_bytes(text.encode())
    run = profile(tmp_path / "capture", *CARD, gpu=name, cwd=tmp_path, env=PYTHON_PATH)
    assert run.sound()["simulated"]["gpu"] == name
    return {**json.loads(run.stdout), "name": run.report["devices"][0]["name"]}


def test_a_card_needs_only_three_keys(tmp_path):
    card = card_of(tmp_path, H20)
    assert (card["name"], card["capacity"]) == ("NVIDIA H20", 95 << 30)
    assert [card["attributes"][key] for key in (MULTIPROCESSORS, THREADS, MAJOR, MINOR)] == [
        *(78, 2048, 9, 0)
    ]
    # The manual's line: 30 MiB, and 1.84 for each thousand of its 159,744 threads.
    assert card["context"] == 323 * MiB


@pytest.mark.parametrize(
    "text",
    [
        "like: L4\ncapacity: 12GiB\n",
        "\ufeff# Ours\r\nLike : 'l4'\r\nCapacity: 12\u00a0GiB\r\n",
        '{"schema": "gpumem.profile/1", "like": "l4", "capacity": 12884901888}',
        "like: l4\ncapacity: {size: 12GiB, least: 11GiB}\ncompute-capability: sm_89\n",
    ],
)
def test_what_a_profile_leaves_out_comes_from_the_card_that_it_is_like(tmp_path, text):
    card = card_of(tmp_path, text, "box")
    assert (card["name"], card["capacity"], card["context"]) == ("NVIDIA L4", 12 << 30, 194 * MiB)
    assert [card["attributes"][key] for key in (MULTIPROCESSORS, MAJOR, MINOR)] == [58, 8, 9]


def test_a_file_gives_several_cards_and_follows_a_child_to_another_folder(tmp_path):
    (tmp_path / "small.yaml").write_text("like: t4\ncapacity: 300MiB\ncontext: 100MiB\n")
    steps = ["chdir", "/", "exec", "device", 2, "alloc", 200 * MiB, "try", 1]
    report = profile(tmp_path / "capture", SCRIPT, *steps, gpu="small.yamlx3", cwd=tmp_path).sound()
    [device] = report["devices"]
    assert (device["device"], device["peak"], device["failed_allocations"]) == (
        *("GPU:2", 200 * MiB, 1),
    )


def test_a_built_in_card_comes_before_a_file_of_its_name(tmp_path):
    (tmp_path / "t4").write_text(H20)
    for gpu, name in {"t4": "Tesla T4", "./t4": "NVIDIA H20"}.items():
        run = profile(tmp_path / name, SCRIPT, "device", 0, gpu=gpu, cwd=tmp_path)
        assert run.sound()["devices"][0]["name"] == name


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        ("", ["card.yaml"]),
        ("capacity: 80GiB\nmultiprocessors: 1", ["'compute_capability' is missing", "like: h100"]),
        ("like: h101", ["like: there is no GPU 'h101'", "h100"]),
        ("like: h100\nmemory: 80GiB", ["line 2", "unknown key", "capacity"]),
        ("like: h100\ncapacity: 81559", ["line 2", "without a unit is in bytes"]),
        ("like: h100\ncapacity: 81,559 MiB", ["line 2", "81,559"]),
        ("like: h100\ncapacity: 0", ["too small"]),
        ("like: h100\ncapacity: 80TiB", ["more than any card has"]),
        ("like: h100\ncapacity: 512MiB", ["a context of 527 MiB leaves nothing", "512 MiB"]),
        ("like: h100\ncontext: {size: 1GiB, most: 1MiB}", ["context.most", "less than the size"]),
        ("like: h100\ncontext: {least: 1GiB}", ["'size' is missing"]),
        ("like: h100\ncompute_capability: 90", ["'90' is not a compute capability"]),
        ("like: h100\nmultiprocessors: 0", ["0 is not from 1 to 1000"]),
        ("like: h100\ncufft_workspace: 1.5", ["like 150%"]),
        ('like: h100\nname: "a\\ncapacity=1"', ["one line of plain text"]),
        ("schema: gpumem.profile/2\nlike: h100", ["use a newer gpumem"]),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(tmp_path, text, causes):
    (tmp_path / "card.yaml").write_text(text)
    result = execute(GPUMEM, "run", "--simulate", "card.yaml", "true", cwd=tmp_path)
    assert_refused(result, 125, "card.yaml", *causes)
    assert [path.name for path in tmp_path.iterdir()] == ["card.yaml"]


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [
        ("gone.yamlx2", "gone.yaml: No such file"),
        ("card.yamlx17", "N from 1 to 16"),
        ("./", "directory"),
    ],
)
def test_a_profile_that_is_not_there_is_refused(tmp_path, gpu, cause):
    (tmp_path / "card.yaml").write_text(H20)
    assert_refused(execute(GPUMEM, "run", "--simulate", gpu, "true", cwd=tmp_path), 125, cause)
