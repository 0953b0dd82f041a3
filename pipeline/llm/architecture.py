"""What a model's config says of it: its class, its layers' sizes, and which fast paths suit it."""

from dataclasses import dataclass
from inspect import signature
from math import inf
from typing import Any

from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)
from transformers.cache_utils import get_layer_types_and_kwargs

from ..core.errors import UserError

# For each of these, a test holds the tree and its decoder to what the stock model gives.
TREE_TYPES = (
    "gemma3_text",
    "granite",
    "llama",
    "ministral",
    "ministral3",
    "mistral",
    "mixtral",
    "olmo2",
    "olmo3",
    "phi3",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "smollm3",
)
# A recurrent layer may take padding for text. These models' layers are tested not to.
PADDED_HYBRIDS = ("qwen3_5_text",)
ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention", "dummy"}


@dataclass(frozen=True)
class LayerShape:
    """The widths of a layer, for each token."""

    queries: int
    keys: int
    feed_forward: int


def layer_shapes(config: Any) -> list[LayerShape]:
    """Layers may differ, as Gemma's do. One without attention counts as if it had one head."""
    shapes = []
    for index, layer in enumerate(config.get_text_config().per_layer_config):
        heads = getattr(layer, "num_attention_heads", None) or 1
        width = getattr(layer, "head_dim", None) or layer.hidden_size // heads
        key_heads = getattr(layer, "num_key_value_heads", None) or heads
        inner = getattr(layer, "intermediate_size", None) or 4 * layer.hidden_size
        inner = inner[index] if isinstance(inner, list) else inner
        shapes.append(LayerShape(heads * width, key_heads * width, inner))
    return shapes


def _model_class(config: Any) -> Any:
    kinds = (MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING)
    return next((kind[type(config)] for kind in kinds if type(config) in kind), None)


def language_model_loader(config: Any) -> Any:
    """The auto class that loads this model. A vision tower may come with it, and stays unused."""
    found = _model_class(config)
    if not found or config.is_encoder_decoder or not getattr(config, "is_decoder", True):
        cause = "is not a decoder-only language model"
    elif "logits_to_keep" not in signature(found.forward).parameters:
        cause = "cannot give the logits of chosen tokens alone"
    else:
        plain = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING
        return AutoModelForCausalLM if plain else AutoModelForImageTextToText
    raise UserError(
        f"{config.name_or_path} ({config.model_type}) {cause}. Choose a model such as Qwen or "
        "Llama or, to train an encoder, the recipe `classic`."
    )


def suits_trees(config: Any, longest: float = inf) -> bool:
    """Whether a prefix tree is right for all prompts of up to `longest` tokens.

    The tree ignores a sliding window, and some rotary embeddings change with a pass's length.
    Neither shows in a prompt that is short enough.
    """
    config = config.get_text_config()
    if config.model_type not in TREE_TYPES or getattr(config, "attn_logit_softcapping", None):
        return False
    _, layers = get_layer_types_and_kwargs(config)
    reach = min(layer.get("sliding_window", inf) for layer in layers)
    rope = config.rope_parameters
    if rope.get("rope_type") in ("dynamic", "longrope"):
        trained = rope.get("original_max_position_embeddings", config.max_position_embeddings)
        reach = min(reach, trained)
    return bool(longest <= reach)


def require_batched_decoding(config: Any) -> None:
    """Our decoders pad prompts on the left, and pass the model its positions and its KV cache."""
    language_model_loader(config)
    text = config.get_text_config()
    attends = set(get_layer_types_and_kwargs(text)[0]) <= ATTENTION_LAYERS
    taken = signature(_model_class(config).forward).parameters.keys()
    if text.model_type not in PADDED_HYBRIDS and not (
        attends and taken >= {"cache", "position_ids"}
    ):
        raise UserError(
            f"The transformers back end cannot decode {config.name_or_path} ({text.model_type}) in "
            "batches: its layers would take padding for text. Set knowledge.backend=vllm, or name "
            "a server in knowledge.base_url."
        )
