import pytest
import torch
from peft import LoraConfig, get_peft_model, inject_adapter_in_model
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.qwen3.modeling_qwen3 import Qwen3DecoderLayer

from prc_emo.core.hardware import GIB, Machine, this_machine
from prc_emo.llm import memory
from prc_emo.llm.attention.patterns import pattern_for
from prc_emo.llm.lean import decoder
from prc_emo.llm.loading import load_base_model
from prc_emo.llm.memory import Budget, TokenCost, scoring_budget, training_budget
from prc_emo.llm.settings import ModelSettings
from support import save_tiny_model

QWEN3_8B = AutoConfig.for_model(
    "qwen3", hidden_size=4096, intermediate_size=12288, num_hidden_layers=36, num_key_value_heads=8
)
LEAN = TokenCost.of(QWEN3_8B, 1200, lean=True, recomputed=True)
FLOAT32 = Machine("cpu", torch.float32, 2**34)
CARD_ROOM = 13 * GIB  # of 22, beside the weights and the adapter's training state


def kept_bytes(forward):
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        forward()
    return sum(storages.values())


class KeepsItsInput(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clone()


def test_the_cost_of_a_layer_is_near_what_autograd_keeps(tmp_path):
    """With the stock layers, in Qwen3's proportions."""
    sizes = {"hidden_size": 256, "intermediate_size": 768, "head_dim": 64, "num_key_value_heads": 1}

    def kept(layers, tokens):
        folder = save_tiny_model(tmp_path, "qwen3", num_hidden_layers=layers, **sizes)
        base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
        adapter = LoraConfig(target_modules="all-linear", r=2, lora_dropout=0.05)
        model = get_peft_model(base, adapter, autocast_adapter_dtype=False).train()
        return kept_bytes(lambda: model(torch.ones(1, tokens).long(), use_cache=False)), base.config

    (a, config), (b, _), (c, _), (d, _) = (kept(n, t) for n in (3, 2) for t in (64, 32))
    assert TokenCost.of(config, 0).layer == pytest.approx((a - b - c + d) / 32, rel=0.1)


def test_a_real_sized_lean_layer_keeps_what_is_planned_and_2700_tokens_fit(tiny_model, monkeypatch):
    """As on a GPU, whose fused norm keeps only its input. The values do not matter."""
    monkeypatch.setattr(decoder, "norm", lambda layer, x: KeepsItsInput.apply(x))
    with torch.device("meta"):
        layer = Qwen3DecoderLayer(QWEN3_8B, 0)
    layer = layer.to_empty(device="cpu").requires_grad_(False)
    inject_adapter_in_model(LoraConfig(target_modules=r".*_proj", r=32), layer)

    stock = load_base_model(ModelSettings(name=tiny_model, lean_layers=False), FLOAT32)

    def kept(tokens):
        angles = [torch.ones(1, tokens, 128)] * 2
        pattern = pattern_for(stock, torch.full([tokens], tokens))
        x = torch.ones(1, tokens, 4096, requires_grad=True)
        return kept_bytes(
            lambda: decoder.decoder_forward(layer, x, position_embeddings=angles, pattern=pattern)
        )

    in_16_bits = (kept(4) - kept(2)) / 2 / 2
    assert LEAN.layer == pytest.approx(in_16_bits, rel=0.02)
    assert Budget(LEAN, CARD_ROOM, 0.02).checkpointed_layers(2700) == 0


def test_only_as_many_layers_are_checkpointed_as_the_room_forces():
    small, card, large = (Budget(LEAN, room, 0.02) for room in (2 * GIB, CARD_ROOM, 68 * GIB))
    assert large.tokens_per_pass(1200, 8192) == 8192
    assert card.checkpointed_layers(card.tokens_per_pass(1200, 8192)) == 0
    assert 2400 <= small.tokens_per_pass(1200, 8192) < 3000
    for budget, tokens in ((small, 1000), (small, 2400), (card, 8192)):
        count = budget.checkpointed_layers(tokens)
        assert 0 < count < 36
        assert tokens * LEAN.training(count, 0.02) <= budget.room
        assert tokens * LEAN.training(count - 1, 0.02) > budget.room
    assert Budget(LEAN, CARD_ROOM, 1).fitting(0) < card.fitting(0) * 0.7


def test_what_the_user_sets_stands(tiny_model, monkeypatch):
    model = load_base_model(ModelSettings(name=tiny_model), this_machine())
    assert training_budget(model, 100, 0.1, None).checkpointed_layers(4096) == 0
    assert training_budget(model, 100, 0.1, True).checkpointed_layers(64) == 2
    monkeypatch.setattr(memory, "room_for_passes", lambda *_: 10**7)
    assert training_budget(model, 100, 0.1, None).checkpointed_layers(4096) == 2
    assert training_budget(model, 100, 0.1, False).checkpointed_layers(4096) == 0
    assert scoring_budget(model, 100) == 1024
