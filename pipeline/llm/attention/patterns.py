"""A pattern is attention over one tree. Choose it, and pass it to a transformers model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..lean.swap import is_lean
from .batch_invariant import BatchInvariantPattern
from .blocks import BlockPattern, fused_kernel, plain_kernel

NAME = "prefix_tree"

# (layer, query, key, value, scaling) -> output. Inputs are [batch, heads, tokens, width], where
# keys and values may have fewer heads, and the output is [batch, tokens, heads, width].
Pattern = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]


def takes_trees(model: Any) -> bool:
    return bool(model.config.get_text_config()._attn_implementation == NAME)


def recomputes_attention(model: Any) -> bool:
    """A CPU has the memory to keep attention's weights, and no time to spare."""
    return takes_trees(model) and not (model.device.type == "cpu" and is_lean(model))


def pattern_for(
    model: Any, ends: Tensor, positions: Tensor | None = None, known: int = 0
) -> Pattern:
    """`ends` is on the CPU. Given `positions`, a CPU's scores do not depend on the batch."""
    table = model.get_input_embeddings().weight
    if recomputes_attention(model):
        # The blocks' copies of keys and values are made again for the backward pass, and not kept.
        blocks = BlockPattern(ends.to(table.device), table.dtype, fused_kernel, known)
        return partial(checkpoint, blocks, use_reentrant=False, preserve_rng_state=False)
    if positions is not None and table.dtype == torch.bfloat16 and not torch.is_grad_enabled():
        return BatchInvariantPattern(ends, positions, known)
    return BlockPattern(ends, table.dtype, plain_kernel, known)


def pattern_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    pattern: Pattern,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """For transformers' AttentionInterface. `pattern` is passed down from the model's forward."""
    query, key = query.to(value.dtype), key.to(value.dtype)
    return pattern(module.layer_idx, query, key, value, scaling or query.shape[-1] ** -0.5), None
