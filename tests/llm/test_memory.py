import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

from prc_emo.core.hardware import GIB, this_machine
from prc_emo.llm import memory
from prc_emo.llm.loading import load_base_model
from prc_emo.llm.memory import Budget, TokenCost, scoring_budget, training_budget
from prc_emo.llm.settings import ModelSettings
from support import save_tiny_model

QWEN3_8B = AutoConfig.for_model(
    "qwen3", hidden_size=4096, intermediate_size=12288, num_hidden_layers=36, num_key_value_heads=8
)


def test_the_cost_of_a_layer_is_near_what_autograd_keeps(tmp_path):
    """With peft's own layers, as on a GPU, in Qwen3's proportions."""
    sizes = {"hidden_size": 256, "intermediate_size": 768, "head_dim": 64, "num_key_value_heads": 1}

    def kept(layers, tokens):
        folder = save_tiny_model(tmp_path, "qwen3", num_hidden_layers=layers, **sizes)
        base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
        adapter = LoraConfig(target_modules="all-linear", r=2, lora_dropout=0.05)
        model, storages = get_peft_model(base, adapter, autocast_adapter_dtype=False).train(), {}

        def note(tensor):
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            model(torch.ones(1, tokens).long(), use_cache=False)
        return sum(storages.values()), base.config

    (a, config), (b, _), (c, _), (d, _) = (kept(n, t) for n in (3, 2) for t in (64, 32))
    assert TokenCost.of(config, 0).layer == pytest.approx((a - b - c + d) / 32, rel=0.1)


def test_checkpointing_and_the_pass_follow_the_room():
    cost = TokenCost.of(QWEN3_8B, 1200)
    small, card, large = (cost.budget(gib * GIB, 1200, 0.05, 8192, None) for gib in (3, 13, 68))
    assert (small.checkpointing, card.checkpointing, large.checkpointing) == (True, True, False)
    assert 1200 < small.tokens_per_pass < card.tokens_per_pass == 8192
    for budget, gib in ((small, 3), (card, 13), (large, 68)):
        assert budget.tokens_per_pass * cost.training(budget.checkpointing, 0.05) <= gib * GIB
    assert cost.budget(13 * GIB, 1200, 1, 8192, None).tokens_per_pass < 5000


def test_what_the_user_sets_stands(tiny_model, monkeypatch):
    model = load_base_model(ModelSettings(name=tiny_model), this_machine())
    assert training_budget(model, 100, 0.1, None, None) == Budget(4096, False)
    monkeypatch.setattr(memory, "room_for_passes", lambda *_: 10**7)
    assert training_budget(model, 100, 0.1, 4096, None) == Budget(4096, True)
    assert training_budget(model, 100, 0.1, 4096, False) == Budget(4096, False)
    assert training_budget(model, 100, 0.1, 64, None) == Budget(64, False)
    assert scoring_budget(model, 100) == 1024
