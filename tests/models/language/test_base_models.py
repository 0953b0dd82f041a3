"""Base models other than Qwen: they train and predict, or are refused at once."""

import json
from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoTokenizer

from prc_emo.core import hardware
from prc_emo.core.errors import UserError
from prc_emo.core.hardware import GIB, Machine, this_machine
from prc_emo.llm import fit
from prc_emo.llm.architecture import suits_trees
from prc_emo.llm.fit import Size, require_fit
from prc_emo.llm.loading import load_base_model, load_config
from prc_emo.llm.memory import TokenCost
from prc_emo.llm.settings import ModelSettings
from prc_emo.models.language.trainer import add_adapter
from prc_emo.training.settings import TrainSettings
from support import (
    EXPERTS,
    SMALL_MODEL,
    UNSHARED,
    assert_same_predictions,
    json_lines,
    qwen3_config,
    save_tiny_model,
    tiny_config,
)

pytestmark = pytest.mark.usefixtures("no_figures")
GPU = Machine("cuda", torch.bfloat16, int(22.5 * GIB))
QWEN3_8B, QWEN3_14B = (4096, 12288, 36, 32), (5120, 17408, 40, 40)
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2, "image_size": 28, "patch_size": 14}
TEXT_MODELS = {
    "gemma4_text": UNSHARED["gemma4_text"],
    "qwen3_moe": EXPERTS,
    "falcon_mamba": {},
}
WITH_TOWER = {"gemma3": "gemma3_text", "mistral3": "mistral"}


def save_base(kind, tiny_model):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    tokenizer.save_pretrained(kind)
    if kind in TEXT_MODELS:
        return save_tiny_model(kind, kind, len(tokenizer), **TEXT_MODELS[kind])
    text = tiny_config(WITH_TOWER[kind], len(tokenizer)).to_dict()
    config = AutoConfig.for_model(kind, text_config=text, vision_config=dict(TOWER))
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config).save_pretrained(kind)
    return kind


@pytest.mark.parametrize("kind", ["gemma4_text", "qwen3_moe", *WITH_TOWER])
def test_it_trains_with_dropout_and_predicts(command, quick, tiny_model, kind):
    base = save_base(kind, tiny_model)
    settings = [f"model.name={base}", "model.quantization=nf4", "prompt.chat=true"]
    command("run", *quick, *settings, "train.lora_dropout=0.05", "train.epochs=4")
    losses = [row["loss"] for row in json.loads(Path("run/training.json").read_text())["losses"]]
    assert losses[-1] < losses[0] - 1
    command("predict", "run", "run/data/test.jsonl", "-o", "out.jsonl")
    expected = json_lines(Path("run/predictions.jsonl"))
    assert_same_predictions(json_lines(Path("out.jsonl")), expected, 0.03)


@pytest.mark.parametrize("kind", ["gemma4_text", "qwen3_moe", *WITH_TOWER])
def test_every_adapted_layer_gets_a_gradient_as_several_gpus_need(tiny_model, kind):
    base = load_base_model(ModelSettings(name=save_base(kind, tiny_model)), this_machine())
    model = add_adapter(base, TrainSettings(lora_rank=2), seed=0).train()
    model(
        input_ids=torch.arange(9, device=base.device)[None], pattern=_causal
    ).logits.sum().backward()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    assert trained and all(weight.grad is not None for weight in trained)


def _causal(layer, query, key, value, scale):
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(query, key, value, is_causal=True, enable_gqa=True).transpose(1, 2)


@pytest.mark.parametrize("kind", ["gemma3n", "gemma4"])
def test_layers_of_different_sizes_are_costed(kind):
    assert 1e5 < TokenCost.of(AutoConfig.for_model(kind), 2048).layer < 1e6


def test_the_tree_takes_a_window_or_a_changing_rope_only_if_no_prompt_reaches_it():
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    windowed = tiny_config("mistral", sliding_window=512)
    dynamic = tiny_config("llama", rope_parameters=rope, max_position_embeddings=512)
    for config in (windowed, dynamic):
        assert suits_trees(config, 512) and not suits_trees(config, 513)


@pytest.mark.parametrize("kind", ["roberta", "t5"])
def test_what_is_no_language_model_is_refused_before_any_stage(command, quick, kind):
    AutoConfig.for_model(kind).save_pretrained(kind)
    error = command("run", *quick, f"model.name={kind}", code=2).err
    assert "is not a decoder-only language model" in error and not Path("run").exists()


def test_a_recurrent_model_is_refused_with_the_cause(command, quick, tiny_model):
    llm = [f"knowledge.model={save_base('falcon_mamba', tiny_model)}", "knowledge.enabled=true"]
    error = command("knowledge", *quick, *llm, "knowledge.backend=transformers", code=2).err
    assert "would take padding for text" in error
    assert "no LoRA adapter" in command("run", *quick, "model.name=falcon_mamba", code=2).err


def test_size_comes_from_the_config():
    assert Size.of(load_config(SMALL_MODEL, None)).total == 134_515_008
    assert Size.of(qwen3_config(*QWEN3_8B)).total == 8_190_735_360


def test_a_model_too_large_is_refused_before_any_work_whatever_its_name(command, monkeypatch):
    monkeypatch.setattr(fit, "this_machine", lambda: Machine("cpu", torch.float32, 2**40))
    qwen3_config(*QWEN3_8B).save_pretrained("mini-1m")
    error = command("run", "meld", "model.name=mini-1m", code=2).err
    assert "mini-1m needs a CUDA GPU, and this machine has none" in error and "`meld-cpu`" in error
    assert not Path("runs").exists() and not Path("cache").exists()


def test_the_bundled_models_pass_on_24_gb_and_larger_ones_do_not():
    awq = {"quant_method": "awq", "bits": 4}
    require_fit(qwen3_config(*QWEN3_8B), True, GPU, "")
    require_fit(qwen3_config(*QWEN3_14B, quantization_config=awq), False, GPU, "")
    with pytest.raises(UserError, match="this GPU has 22 GiB"):
        require_fit(qwen3_config(*QWEN3_14B), False, GPU, "")
    with pytest.raises(UserError, match="leaves its experts in 16 bits"):
        require_fit(AutoConfig.for_model("qwen3_moe", num_hidden_layers=48), True, GPU, "")


def test_a_driver_that_is_too_old_is_named(command, monkeypatch):
    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Go")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", start)
    monkeypatch.setattr(hardware, "gpu_fault", hardware.gpu_fault.__wrapped__)
    qwen3_config(*QWEN3_8B).save_pretrained("base")
    error = command("run", "meld", "model.name=base", code=2).err.splitlines()[-1]
    assert "is too old (found version 12040)" in error and "update the NVIDIA driver" in error
