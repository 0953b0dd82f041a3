"""Load a base model and its tokenizer for this machine."""

import logging
from math import inf
from pathlib import Path
from typing import Any

import torch
from transformers import AttentionInterface, AutoConfig, AutoTokenizer, BitsAndBytesConfig
from transformers.utils.hub import resolve_revision

from ..core.hardware import Machine
from .architecture import language_model_loader, suits_trees
from .attention import patterns
from .hub import fetching
from .lean.swap import use_lean_layers
from .settings import ModelSettings

AttentionInterface.register(patterns.NAME, patterns.pattern_attention)
# On import it warns of the Hub kernel that we keep it from fetching.
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)


def load_tokenizer(name: str, revision: str | None) -> Any:
    with fetching(name):
        return AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)


def load_config(name: str, revision: str | None) -> Any:
    with fetching(name):
        return AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)


def pinned(settings: ModelSettings) -> ModelSettings:
    """The same model, named so that it stays the same: by commit, or by absolute path."""
    if Path(settings.name).is_dir():
        return settings.model_copy(update={"name": str(Path(settings.name).resolve())})
    with fetching(settings.name):
        revision = resolve_revision(settings.name, settings.revision)
    return settings.model_copy(update={"revision": getattr(revision, "resolved", revision)})


def load_base_model(settings: ModelSettings, machine: Machine, longest: float = inf) -> Any:
    """`longest` bounds the tokens of any prompt with its answer."""
    config = load_config(settings.name, settings.revision)
    quantization = None
    if settings.quantization:
        quantization = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type=settings.quantization,
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=machine.dtype,
        )
    with fetching(settings.name):
        model = language_model_loader(config).from_pretrained(
            settings.name,
            revision=settings.revision,
            dtype=machine.dtype,
            device_map={"": torch.device(machine.device)},
            quantization_config=quantization,
            use_safetensors=True,
            trust_remote_code=False,
        )
    for module in model.modules():
        # With this on, an evaluation pass repacks 4-bit weights and later gradients are wrong.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    if suits_trees(config, longest):
        model.get_decoder().set_attn_implementation(patterns.NAME)
    if settings.lean_layers:
        use_lean_layers(model, patterns.takes_trees(model))
    return model
