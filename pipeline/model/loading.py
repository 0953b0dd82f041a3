"""Load a base model and its tokenizer for this machine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AttentionInterface,
    AutoModelForCausalLM,
    AutoTokenizer,
    BitsAndBytesConfig,
)
from transformers.cache_utils import get_layer_types_and_kwargs
from transformers.utils.hub import resolve_revision

from ..errors import UserError
from ..hardware import Machine
from . import attention
from .cpu_layers import use_cpu_layers
from .settings import ModelSettings

AttentionInterface.register(attention.NAME, attention.pattern_attention)
# On import it warns of an optional CPU kernel that we would not use.
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Report a model that is missing, gated or of the wrong kind as the user's to fix."""
    try:
        yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise UserError(f'Cannot load the model "{name}": {error}') from error


def load_tokenizer(name: str, revision: str | None) -> Any:
    with fetching(name):
        return AutoTokenizer.from_pretrained(name, revision=revision)


def has_plain_attention(model: Any) -> bool:
    """Whether every layer mixes tokens through full attention that we can replace.

    Recurrent and sliding-window layers go by a token's place in the row, and would ignore a tree.
    """
    config = model.config.get_text_config()
    layer_types, _ = get_layer_types_and_kwargs(config)
    return bool(
        set(layer_types) == {"full_attention"}
        and model.is_backend_compatible()
        and getattr(config, "attn_logit_softcapping", None) is None
    )


def pinned(settings: ModelSettings) -> ModelSettings:
    """The same model, named so that it stays the same: by commit, or by absolute path."""
    if Path(settings.name).is_dir():
        return settings.model_copy(update={"name": str(Path(settings.name).resolve())})
    revision = resolve_revision(settings.name, settings.revision)
    return settings.model_copy(update={"revision": getattr(revision, "resolved", revision)})


def load_base_model(settings: ModelSettings, machine: Machine) -> Any:
    quantization = None
    if settings.quantization:
        quantization = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type=settings.quantization,
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=machine.dtype,
        )
    with fetching(settings.name):
        model = AutoModelForCausalLM.from_pretrained(
            settings.name,
            revision=settings.revision,
            dtype=machine.dtype,
            device_map={"": torch.device(machine.device)},
            quantization_config=quantization,
            use_safetensors=True,
        )
    for module in model.modules():
        # With this on, an evaluation pass repacks 4-bit weights and later gradients are wrong.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    if has_plain_attention(model):
        model.set_attn_implementation(attention.NAME)
    if machine.device == "cpu":
        use_cpu_layers(model)
    return model
