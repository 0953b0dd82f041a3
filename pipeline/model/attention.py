"""Attention over a prefix tree that pays only for the keys a block of queries can see."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

NAME = "prefix_tree"
# Matrix kernels are built and cached by shape, so few distinct shapes run faster.
KEY_MULTIPLE = 32
# Positions whose keys go into one product. oneDNN adds up to 512 terms strictly in order.
SPAN = 256

# (layer, query, key, value, scaling) -> output. Inputs are [batch, heads, tokens, width], where
# keys and values may have fewer heads, and the output is [batch, tokens, heads, width].
Pattern = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]


class TreePattern:
    """In depth-first order, a block of nodes sees only itself and its first node's ancestors.

    The first `known` nodes bring keys and values, but no queries.
    """

    def __init__(self, ends: Tensor, dtype: torch.dtype, known: int = 0) -> None:
        self.size = 512 if ends.is_cuda else 128
        self.blocks = []
        for start in range(known, len(ends), self.size):
            stop = min(start + self.size, len(ends))
            groups = self._grouped(torch.nonzero(ends[:stop] > start)[:, 0])
            groups = [pad(group, (0, -len(group) % KEY_MULTIPLE), value=-1) for group in groups]
            keys = torch.cat(groups)
            queries = torch.arange(start, stop, device=ends.device)[:, None]
            visible = (keys >= 0) & (keys <= queries) & (queries < ends[keys])
            mask = torch.where(visible, 0.0, -torch.inf).to(dtype)
            self.blocks.append((keys.clamp(min=0), mask, [len(group) for group in groups]))

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scaling: float
    ) -> Tensor:
        outputs = [
            self._attend(part, key.index_select(2, keys), value.index_select(2, keys), *rest)
            for part, (keys, *rest) in zip(
                (query * scaling).split(self.size, 2), self.blocks, strict=True
            )
        ]
        return torch.cat([output.transpose(1, 2) for output in outputs], dim=1)

    def _grouped(self, keys: Tensor) -> list[Tensor]:
        return [keys]

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Any, sizes: Any) -> Tensor:
        if query.is_cuda:
            # The fused kernel that takes a mask wants a key head for each query head.
            repeats = query.shape[1] // key.shape[1]
            key, value = (x.repeat_interleave(repeats, dim=1) for x in (key, value))
            return scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=1.0)
        # On a CPU two plain products beat the fused kernel, most of all in the backward pass.
        return (_scores(query, key, mask).softmax(-1) @ value).view(query.shape)


class SteadyPattern(TreePattern):
    """For scoring in bfloat16 on a CPU: a prompt's result does not depend on the rest of the tree.

    A sum taken in another order now and then rounds the other way, and through the layers that
    grows until labels change. So every sum over keys is a matrix product, where the masked keys
    add exact zeros, and it is cut at fixed positions.
    """

    def __init__(self, ends: Tensor, positions: Tensor, known: int) -> None:
        self.spans = positions // SPAN
        super().__init__(ends, torch.bfloat16, known)

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scaling: float
    ) -> Tensor:
        # Columns of ones make the product give the softmax's denominator too.
        return super().__call__(layer, query, key, pad(value, (0, 16), value=1), scaling)

    def _grouped(self, keys: Tensor) -> list[Tensor]:
        spans = self.spans[keys]
        return [keys[spans == span] for span in spans.unique()]

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Any, sizes: Any) -> Tensor:
        scores = _scores(query, key, mask)
        weights = scores.sub_(scores.amax(-1, keepdim=True)).exp_()
        first, *others = map(torch.matmul, weights.split(sizes, -1), value.split(sizes, -2))
        sums = sum(others, first.float())
        return (sums[..., :-16] / sums[..., -1:]).to(query.dtype).view(query.shape)


def _scores(query: Tensor, key: Tensor, mask: Tensor) -> Tensor:
    """The query heads that share a key head go in as that head's several queries."""
    batch, heads, length, width = query.shape
    scores = query.reshape(batch, key.shape[1], -1, width) @ key.mT
    masked = scores.view(batch, heads, length, -1)
    return (masked + mask if scores.requires_grad else masked.add_(mask)).view(scores.shape)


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
