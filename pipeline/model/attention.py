"""Attention over a prefix tree that pays only for the keys a block of queries can see."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

NAME = "prefix_tree"
# Matrix kernels are built and cached by shape, so few distinct shapes run faster.
KEY_MULTIPLE = 32

# (layer, query, key, value, scaling) -> output. Inputs are [batch, heads, tokens, width], where
# keys and values may have fewer heads, and the output is [batch, tokens, heads, width].
Pattern = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]


class TreePattern:
    """In depth-first order, a block of nodes sees only itself and its first node's ancestors."""

    def __init__(self, ends: Tensor, dtype: torch.dtype) -> None:
        self.size = 512 if ends.is_cuda else 128
        self.blocks = []
        for start in range(0, len(ends), self.size):
            stop = min(start + self.size, len(ends))
            keys = torch.nonzero(ends[:stop] > start)[:, 0]
            queries = torch.arange(start, stop, device=ends.device)[:, None]
            visible = (keys <= queries) & (queries < ends[keys])
            padding = (0, -len(keys) % KEY_MULTIPLE)
            mask = torch.where(pad(visible, padding), 0.0, -torch.inf).to(dtype)
            self.blocks.append((pad(keys, padding), mask))

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scaling: float
    ) -> Tensor:
        outputs = [
            _attend(part, key.index_select(2, keys), value.index_select(2, keys), mask, scaling)
            for part, (keys, mask) in zip(query.split(self.size, 2), self.blocks, strict=True)
        ]
        return torch.cat([output.transpose(1, 2) for output in outputs], dim=1)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float) -> Tensor:
    batch, heads, length, _ = query.shape
    shared_heads = key.shape[1]
    if query.is_cuda:
        # The fused kernel that takes a mask wants a key head for each query head.
        key, value = (x.repeat_interleave(heads // shared_heads, dim=1) for x in (key, value))
        return scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=scaling)
    # On a CPU two plain products beat the fused kernel, most of all in the backward pass.
    scores = (query * scaling).reshape(batch, shared_heads, -1, query.shape[-1]) @ key.mT
    weights = (scores.view(batch, heads, length, -1) + mask).softmax(-1)
    return (weights.view(scores.shape) @ value).view(batch, heads, length, -1)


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
