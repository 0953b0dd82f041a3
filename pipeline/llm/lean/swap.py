"""Put the lean layers into a loaded model."""

from functools import partial
from typing import Any

from .decoder import decoder_forward, norm
from .lora import lora_forward, unpack_scales

# A test holds the lean decoder layer to each of these models' own.
DECODER_TYPES = ("llama", "mistral", "qwen2", "qwen3")
PLAIN_LINEAR = ("Linear", "Linear4bit")


def is_lean(model: Any) -> bool:
    return getattr(model, "lean_layers", False)


def has_lean_decoder(model: Any) -> bool:
    return getattr(model, "lean_decoder", False)


def use_lean_layers(model: Any, takes_trees: bool) -> None:
    """The only weights that may then be trained are those of one plain LoRA adapter."""
    model.lean_layers, config, decoder = True, model.config, model.get_decoder()
    for layer in model.modules():
        if type(layer).__name__ == "Linear4bit":
            unpack_scales(layer)
    model.lean_decoder = (
        takes_trees
        and config.model_type in DECODER_TYPES
        and config.hidden_act == "silu"
        and all(
            type(module).__name__ in PLAIN_LINEAR
            for name, module in decoder.named_modules()
            if name.endswith("_proj")
        )
    )
    if model.lean_decoder:
        decoder.norm.forward = partial(norm, decoder.norm)
        for layer in decoder.layers:
            layer.forward = partial(decoder_forward, layer)


def use_lean_adapter(model: Any) -> None:
    """The lean decoder layer finds its adapter by itself. This is for all other models."""
    for layer in model.modules():
        if type(getattr(layer, "base_layer", None)).__name__ in PLAIN_LINEAR:
            layer.forward = partial(lora_forward, layer)
