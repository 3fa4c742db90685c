"""Each item of advice is followed, and what it really saves is compared with what it said."""

import pytest
from advising import OTHER_CASES, assert_advises, assert_each_item_pays

from harness import FRAMEWORKS, existing

TRADES = {"lower_precision", "smaller_batch", "checkpoint_layers"}
MODELS = {
    "gpt2": {*TRADES, "chunked_loss", "kept_after_last_use"},
    "resnet": {*TRADES, "gradients_kept"},
    "llama": {*TRADES, "chunked_loss"},
}


@pytest.fixture(autouse=True)
def keep_bytecode(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def python(environment="cu13"):
    return existing(FRAMEWORKS / environment / "bin/python")


@pytest.mark.parametrize("case", OTHER_CASES)
def test_a_mistake_is_named_and_priced(case, tmp_path):
    assert_advises(case, python(), tmp_path)


@pytest.mark.parametrize("case", ["validation", "teacher", "retry"])
def test_the_oldest_pytorch_gets_the_same_advice(case, tmp_path):
    assert_advises(case, python("cu12"), tmp_path)


@pytest.mark.parametrize("model", MODELS)
def test_following_each_item_gives_its_saving(model, tmp_path):
    assert_each_item_pays(model, MODELS[model], python(), tmp_path)
