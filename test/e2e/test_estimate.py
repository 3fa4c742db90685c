"""`gpumem estimate`, from written models and from runs of a program whose sizes are known."""

import json

import pytest

from gating import Recorder, estimate, labelled_net, runs_at
from harness import GPUMEM, ROOT, assert_refused, execute, output_of

MODELS = ROOT / "test/data/models-1"
DENSE = MODELS / "dense.yaml"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    record = Recorder(tmp_path_factory.mktemp("runs"))
    return {batch: labelled_net(record, batch) for batch in (10, 20, 40)}


def dense(name, inputs, outputs):
    parameters = 4 * (inputs * outputs + outputs)
    return {"name": name, "parameters": parameters, "activations": {"per_example": 4 * outputs}}


@pytest.mark.parametrize("batch", [1, 15, 1000])
def test_written_models_give_deeplearning4js_totals(tmp_path, batch):
    (file := tmp_path / "model.json").write_text(
        json.dumps({"layers": [dense("0", 10, 20), dense("1", 20, 27)]})
    )
    for model, mode, total in [
        (file, "inference", 3148 + 188 * batch),
        (DENSE, "inference", 3360 + 160 * batch),
        (DENSE, "training", 6720 + 400 * batch),
    ]:
        answer = estimate("--model", model, "--mode", mode, "--batch", batch)
        assert (answer["total"], answer["peak"], answer["basis"]) == (total, total, "summed")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--dtype", "float64"], {"total": 2 * 10_720}),
        (["--dtype", "BFloat16", "--scale", "3"], {"total": 3 * 10_720 // 2}),
        (["--layer", "first"], {"total": 3360 + 2400, "peak": 10_720}),
        (["--type", "Activation-Gradients"], {"total": 1600}),
        (["--type", "working"], {"total": 800}),
        (["--layer", "second", "--type", "parameters"], {"total": 1680}),
        (["--capacity", 10_720], {"largest_batch": 10}),
        (["--capacity", 10_719], {"largest_batch": 9}),
        (["--capacity", 7119], {"largest_batch": 0}),
    ],
)
def test_each_question(options, expected):
    answer = estimate("--model", DENSE, "--batch", 10, *options)
    assert {key: answer[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("cache", "on_gpu", "on_host"), [("device", 14, 0), ("host", 0, 14), ("none", 0, 0)]
)
def test_cached_memory_is_kept_offloaded_or_recomputed(runs, cache, on_gpu, on_host):
    answer = estimate(*runs_at(runs), "--batch", 1000, "--cache", cache)
    assert (answer["peak"], answer["on_host"]) == (502_000 + 1000 * on_gpu, 1000 * on_host)


def test_the_peak_moves_from_the_update_to_a_layer(runs):
    answer = estimate(*runs_at(runs), "--batch", 320)
    assert [run["peak"] for run in answer["fit"]["runs"]] == [52_000] * 3
    assert (answer["peak"], answer["in_use"]) == (2000 + 514 * 320, None)
    assert (answer["basis"], answer["fit"]["linear"], answer["warnings"]) == ("replayed", True, [])
    assert estimate(*runs_at(runs), "--capacity", "1MB")["largest_batch"] == 998_000 // 514
    assert estimate(*runs_at(runs), "--batch", 20)["basis"] == "measured"
    text = output_of(GPUMEM, "estimate", *runs_at(runs), "--batch", 320)
    assert all(word in text for word in ("SIMULATED", "extrapolated", "Measured", "summed total"))


def test_what_is_not_linear_or_not_checked_is_flagged(record):
    squared = {batch: labelled_net(record, batch, 2) for batch in (1, 2, 4)}
    answer = estimate(*runs_at(squared), "--batch", 32)
    assert (answer["fit"]["linear"], "NOT LINEAR" in answer["warnings"][0]) == (False, True)
    del squared[1]
    answer = estimate(*runs_at(squared), "--batch", 32)
    assert (answer["fit"]["linear"], "UNCHECKED" in answer["warnings"][0]) == (None, True)


@pytest.mark.parametrize("name", ["model.json", "model.yaml"])
def test_a_saved_model_answers_as_its_runs_do(runs, tmp_path, name):
    saved, question = tmp_path / name, ["--batch", 777, "--capacity", "1GiB"]
    answer = estimate(*runs_at(runs), *question, "--save", saved)
    assert estimate("--model", saved, *question) == answer
    output_of(GPUMEM, "estimate", "--model", saved, "--save", tmp_path / f"again-{name}")
    assert (tmp_path / f"again-{name}").read_text() == saved.read_text()


def test_a_fitted_model_of_the_first_format_still_opens():
    """It is of the tests' MLP, up to batch 512. These are the peaks of a simulated run at 4,096."""
    answer = estimate("--model", MODELS / "mlp.yaml", "--batch", 4096)
    assert answer["in_use"]["peak"] == pytest.approx(443_987_456, abs=1024)
    assert answer["peak"] == 668_991_488


def test_allocations_that_cannot_be_matched_get_advice(record):
    small = record.script("push", "a", "alloc", 100, "pop")
    large = record.script("push", "a", "alloc", 200, "pop", "push", "b", "alloc", 900, "pop")
    result = execute(GPUMEM, "estimate", *runs_at({1: small, 2: large}), "--batch", 50)
    assert_refused(result, 2, "cannot be matched", "use 2, 4 and 8")


def test_bad_runs_are_refused(runs, record):
    wider, failed = labelled_net(record, 20, 1, 2), record.script("alloc", 5, "exit", 1)
    for others, causes in [
        ([], ["a single batch size"]),
        ([f"10={runs[20]}"], ["batch 10 is given twice"]),
        ([f"20={wider}"], ["different models", "step/first"]),
        ([f"20={record.script('alloc', 5)}"], ["different models"]),
        ([f"20={failed}"], [failed, "incomplete"]),
        ([f"20={runs[20]}/report.json"], ["capture folder"]),
        ([f"20={ROOT}/test/data/format-2"], ["format-2"]),
        (["20=nowhere"], ["nowhere", "No such file"]),
        ([str(runs[20])], ["BATCH=RUN"]),
        ([f"0={runs[20]}"], ["'0' is not a batch size"]),
    ]:
        result = execute(GPUMEM, "estimate", "--from", f"10={runs[10]}", *others, "--batch", 5)
        assert_refused(result, 2, *causes)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--batch=-4"], "'-4' is not a batch size"),
        (["--batch", 1 << 64], "is not a batch size"),
        (["--batch", 1 << 40, "--scale", "1e9"], "too large"),
        (["--batch", 1, "--scale", "nan"], "--scale"),
        (["--batch", 1, "--layer", "third"], "first and second"),
        (["--batch", 1, "--type", "weights"], "parameters"),
        (["--capacity", "1,5 GiB"], "--capacity"),
        ([], "--batch"),
        (["--batch", 1, "-o", DENSE], "dense.yaml"),
    ],
)
def test_bad_questions_are_refused(options, cause):
    assert_refused(execute(GPUMEM, "estimate", "--model", DENSE, *options), 2, cause)


@pytest.mark.parametrize(
    ("old", "new", "causes"),
    [
        ("parameters: 1680 ", "weights: 1680 ", ["line 6", "unknown key"]),
        ("parameters: 1680 ", "parameters: -5 ", ["line 6", "-5"]),
        ("parameters: 1680 ", "parameters: 1.680 ", ["line 6", "ambiguous"]),
        ("parameters: 1680 ", "parameters: 1e30 ", ["line 6", "too large"]),
        ("name: second", "name: first", ["'first' is given twice"]),
        ("float32", "int8", ["line 2", "bfloat16"]),
        ("dtype: float32", "schema: gpumem.model/2", ["newer gpumem"]),
        ("  - name: first\n    type", "  - type", ["'name' is missing"]),
    ],
)
def test_a_malformed_model_names_the_place(tmp_path, old, new, causes):
    (file := tmp_path / "model.yaml").write_text(DENSE.read_text().replace(old, new))
    assert_refused(execute(GPUMEM, "estimate", "--model", file, "--batch", 1), 2, file, *causes)
