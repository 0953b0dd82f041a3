"""Attention over a prefix tree that pays only for the keys a block of queries can see."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

# Matrix kernels are built and cached by shape, so few distinct shapes run faster.
KEY_MULTIPLE = 32
CPU_BLOCK, GPU_BLOCK = 128, 512  # queries

# (query, key, value, mask, scaling) -> output, for one block of queries.
Kernel = Callable[[Tensor, Tensor, Tensor, Tensor, float], Tensor]


def blocks_of(ends: Tensor, known: int, size: int) -> Iterator[tuple[Tensor, Tensor]]:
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


def sees(queries: Tensor, keys: Tensor, ends: Tensor) -> Tensor:
    return (keys <= queries[:, None]) & (queries[:, None] < ends[keys])


def masked(keys: Tensor, visible: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The keys, padded, and what to add to their scores."""
    padding = (0, -len(keys) % KEY_MULTIPLE)
    return pad(keys, padding), torch.where(pad(visible, padding), 0.0, -torch.inf).to(dtype)


class BlockPattern:
    def __init__(self, ends: Tensor, dtype: torch.dtype, kernel: Kernel, known: int = 0) -> None:
        self.kernel = kernel
        self.size = GPU_BLOCK if ends.is_cuda else CPU_BLOCK
        blocks = [
            masked(keys, sees(queries, keys, ends), dtype)
            for queries, keys in blocks_of(ends, known, self.size)
        ]
        self.keys = torch.cat([keys for keys, _ in blocks])
        self.masks = [mask for _, mask in blocks]

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scaling: float
    ) -> Tensor:
        # Gathered all at once, or each block's gradient would be as large as the whole pass.
        sizes = [mask.shape[1] for mask in self.masks]
        keys, values = (x.index_select(2, self.keys).split(sizes, 2) for x in (key, value))
        blocks = zip(query.split(self.size, 2), keys, values, self.masks, strict=True)
        return torch.cat([self.kernel(*block, scaling).transpose(1, 2) for block in blocks], dim=1)


def fused_kernel(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """PyTorch's fused kernel that takes a mask wants a key head for each query head."""
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], dim=1) for x in (key, value))
    return scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=scale)


def plain_kernel(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Two plain products. On a CPU they beat the fused kernel, most of all going backward."""
    scores = (query * scale).reshape(*key.shape[:2], -1, query.shape[-1]) @ key.mT
    scores.detach().view(-1, *mask.shape).add_(mask)  # a constant, so the gradient is unchanged
    return (scores.softmax(-1) @ value).view(query.shape)
