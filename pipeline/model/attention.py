"""Attention over a prefix tree that pays only for the keys a block of queries can see."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

NAME = "prefix_tree"
# Matrix kernels are built and cached by shape, so few distinct shapes run faster.
KEY_MULTIPLE = 32
CPU_BLOCK, GPU_BLOCK = 128, 512  # queries
# Positions whose keys go into one product. With a block's own that makes at most 512 terms, which
# oneDNN adds strictly in order.
SPAN = 384
ONES = 16  # columns; one would do, but is slower
SAFE_SUMS = (1e-25, 1e25)

# (layer, query, key, value, scaling) -> output. Inputs are [batch, heads, tokens, width], where
# keys and values may have fewer heads, and the output is [batch, tokens, heads, width].
Pattern = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]


def _blocks(ends: Tensor, known: int, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Each block's queries, and the keys that any of them sees.

    In depth-first order those are the block itself and its first node's ancestors. The first
    `known` nodes bring keys and values, but no queries.
    """
    for start in range(known, len(ends), size):
        stop = min(start + size, len(ends))
        yield (
            torch.arange(start, stop, device=ends.device),
            torch.nonzero(ends[:stop] > start)[:, 0],
        )


def _masked(
    queries: Tensor, keys: Tensor, ends: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The keys, padded, and what to add to their scores."""
    visible = (keys <= queries[:, None]) & (queries[:, None] < ends[keys])
    padding = (0, -len(keys) % KEY_MULTIPLE)
    return pad(keys, padding), torch.where(pad(visible, padding), 0.0, -torch.inf).to(dtype)


class TreePattern:
    def __init__(self, ends: Tensor, dtype: torch.dtype, known: int = 0) -> None:
        self.size = GPU_BLOCK if ends.is_cuda else CPU_BLOCK
        blocks = [_masked(*block, ends, dtype) for block in _blocks(ends, known, self.size)]
        self.keys = torch.cat([keys for keys, _ in blocks])
        self.masks = [mask for _, mask in blocks]

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scaling: float
    ) -> Tensor:
        # Gathered all at once, or each block's gradient would be as large as the whole pass.
        sizes = [mask.shape[1] for mask in self.masks]
        keys, values = (x.index_select(2, self.keys).split(sizes, 2) for x in (key, value))
        blocks = zip(query.split(self.size, 2), keys, values, self.masks, strict=True)
        return torch.cat([_attend(*block, scaling).transpose(1, 2) for block in blocks], dim=1)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float) -> Tensor:
    batch, heads, _, width = query.shape
    shared_heads = key.shape[1]
    if query.is_cuda:
        # The fused kernel that takes a mask wants a key head for each query head.
        key, value = (x.repeat_interleave(heads // shared_heads, dim=1) for x in (key, value))
        return scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=scaling)
    # On a CPU two plain products beat the fused kernel, most of all in the backward pass.
    scores = (query * scaling).reshape(batch, shared_heads, -1, width) @ key.mT
    scores.detach().view(-1, *mask.shape).add_(mask)  # a constant, so the gradient is unchanged
    return (scores.softmax(-1) @ value).view(query.shape)


class SteadyPattern:
    """For scoring in bfloat16 on a CPU: a prompt's result does not depend on the rest of the tree.

    A sum taken in another order now and then rounds the other way, and through the layers that
    grows until labels change. So every sum over keys is a matrix product, to which masked keys add
    exact zeros, and it is cut at fixed positions.
    """

    def __init__(self, ends: Tensor, positions: Tensor, known: int) -> None:
        self.blocks = []
        for queries, keys in _blocks(ends, known, CPU_BLOCK):
            spans = positions[keys] // SPAN
            parts = [
                _masked(queries, keys[spans == n], ends, torch.bfloat16) for n in spans.unique()
            ]
            self.blocks.append([(keys, mask if mask.any() else None) for keys, mask in parts])

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scaling: float
    ) -> Tensor:
        _, heads, length, width = query.shape
        # Columns of ones make the product give the softmax's denominator too.
        key, value = key[0].contiguous(), pad(value[0], (0, ONES), value=1)
        output = query.new_empty(1, length, heads, width)
        places = zip(query[0].split(CPU_BLOCK, 1), output[0].split(CPU_BLOCK), strict=True)
        for (queries, place), parts in zip(places, self.blocks, strict=True):
            grouped = (queries * scaling).reshape(len(key), -1, width)
            sums = _weighted_sums(grouped, key, value, parts).view(heads, len(place), -1)
            place.transpose(0, 1).copy_(sums[..., :width].div_(sums[..., -1:]))
        return output


def _weighted_sums(query: Tensor, key: Tensor, value: Tensor, parts: list[Any]) -> Tensor:
    """bfloat16 has float32's range, so most queries need not have their largest score taken off."""

    def scores() -> Iterator[Tensor]:
        for keys, mask in parts:
            found = torch.bmm(query, key.index_select(1, keys).mT)
            if mask is not None:
                found.view(-1, *mask.shape).add_(mask)
            yield found

    def total(exponents: Iterable[Tensor]) -> Tensor:
        values = (value.index_select(1, keys) for keys, _ in parts)
        first, *others = map(torch.bmm, (x.exp_() for x in exponents), values)
        return sum(others, first.float())

    sums = total(scores())
    safe = sums[..., -1:].clamp(*SAFE_SUMS) == sums[..., -1:]
    if safe.all():
        return sums
    largest = torch.cat(list(scores()), -1).amax(-1, keepdim=True).masked_fill_(safe, 0)
    return total(x.sub_(largest) for x in scores())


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
