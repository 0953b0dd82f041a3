"""Without dropout, test_trees.py compares these layers' gradients with the stock ones'."""

from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model

from prc_emo.llm.attention import patterns
from prc_emo.llm.lean import decoder, lora
from prc_emo.llm.lean.swap import use_lean_adapter
from support import assert_same_predictions, json_lines


def test_a_mask_drops_the_right_share_of_each_row_and_column_and_follows_the_seed():
    torch.manual_seed(0)
    x = torch.empty(4000, 4000)
    mask, second = (lora.dropout_mask(x, 0.2) for _ in range(2))
    for shares in (mask.mean(0), mask.mean(1)):
        assert shares.min() > 0.77 and shares.max() < 0.83
    assert (mask == second).float().mean() == pytest.approx(0.68, abs=0.01)
    assert (mask[1:] == mask[:-1]).float().mean() == pytest.approx(0.68, abs=0.01)
    torch.manual_seed(0)
    assert torch.equal(mask, lora.dropout_mask(x, 0.2))


def test_with_dropout_the_layer_equals_pefts_under_the_same_mask():
    adapter = LoraConfig(target_modules=["0"], r=3, lora_dropout=0.5, init_lora_weights=False)
    model = get_peft_model(torch.nn.Sequential(torch.nn.Linear(8, 5)), adapter).train()
    x = torch.randn(2, 3, 8, requires_grad=True)
    inputs = [x, *(weight for weight in model.parameters() if weight.requires_grad)]

    def outcome():
        torch.manual_seed(1)
        output = model(x)
        return output, torch.autograd.grad(output.square().sum(), inputs)

    [dropout] = (layer for layer in model.modules() if isinstance(layer, torch.nn.Dropout))
    dropout.forward = lambda x: 2 * x * lora.dropout_mask(x.flatten(0, 1), 0.5).reshape(x.shape)
    expected = outcome()
    dropout.forward = None
    use_lean_adapter(model)
    torch.testing.assert_close(outcome(), expected)
    assert torch.equal(model.eval()(x), model(x))


def test_the_switch_leaves_the_stock_layers_which_score_the_same(command, quick, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(decoder, "_layer", None)
        patch.setattr(lora, "_Lora", None)
        for name in ("plain_kernel", "BatchInvariantPattern"):
            patch.setattr(patterns, name, None)
        command("run", *quick, "model.lean_layers=false")
    command("predict", "run", "run/data/test.jsonl", "-o", "out.jsonl")
    found, expected = json_lines(Path("out.jsonl")), json_lines(Path("run/predictions.jsonl"))
    assert_same_predictions(found, expected, 0.03)
