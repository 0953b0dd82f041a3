"""Tree attention on a GPU, as causal FlashAttention over sequences of unequal length.

In depth-first order a tree is a list of chains, each of which runs down to a leaf. A chain's keys
are the path from the root to that leaf, and its queries are the end of the same path. That is
causal attention with a KV cache, so it needs no mask and no compiler.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_flash_attention
from torch.utils.checkpoint import checkpoint

from ..tree import Nodes

# Each chain has its own copy of its keys. This bounds the copies that exist at one time.
KEYS_A_CALL = 2**15


@dataclass(frozen=True)
class Chains:
    """Consecutive chains, for one call of the kernel."""

    keys: Tensor  # the nodes of their paths, end to end
    query_starts: Tensor
    key_starts: Tensor
    queries: int
    most_queries: int
    most_keys: int

    @classmethod
    def of(cls, lengths: list[int], paths: list[Nodes], device: torch.device) -> "Chains":
        sizes = list(map(len, paths))
        starts = [[0, *accumulate(counts)] for counts in (lengths, sizes)]
        query_starts, key_starts = torch.tensor(starts, dtype=torch.int32, device=device)
        keys = torch.from_numpy(np.concatenate(paths)).to(device)
        return cls(keys, query_starts, key_starts, sum(lengths), max(lengths), max(sizes))


def chains_of(ends: Nodes, known: int, device: torch.device) -> Iterator[Chains]:
    """The first `known` nodes bring keys and values, but no queries."""
    leaves = np.flatnonzero(ends == np.arange(len(ends)) + 1)
    lengths: list[int] = []
    paths: list[Nodes] = []
    start, keys = known, 0
    for leaf in leaves[leaves >= known].tolist():
        path = np.flatnonzero(ends[: leaf + 1] > leaf)
        if paths and keys + len(path) > KEYS_A_CALL:
            yield Chains.of(lengths, paths, device)
            lengths, paths, keys = [], [], 0
        lengths.append(leaf + 1 - start)
        paths.append(path)
        start, keys = leaf + 1, keys + len(path)
    yield Chains.of(lengths, paths, device)


def flash_kernel(query: Tensor, key: Tensor, value: Tensor, chains: Chains, scale: float) -> Tensor:
    """Inputs are [tokens, heads, width]. This kernel aligns the last query with the last key."""
    bounds = chains.query_starts, chains.key_starts, chains.most_queries, chains.most_keys
    output: Tensor = torch.ops.aten._flash_attention_forward(
        query, key, value, *bounds, 0.0, True, False, scale=scale
    )[0]
    return output


def has_flash_attention(device: torch.device, dtype: torch.dtype, width: int) -> bool:
    """It needs 16-bit weights, an Ampere GPU or a later one, and a build of torch that has it."""
    if device.type != "cuda" or width % 8:
        return False
    sample = torch.empty(1, 1, 1, width, device=device, dtype=dtype, requires_grad=True)
    return can_use_flash_attention(SDPAParams(sample, sample, sample, None, 0.0, True, False))


def _attend(query: Tensor, key: Tensor, value: Tensor, chains: Chains, scale: float) -> Tensor:
    key, value = (x.index_select(0, chains.keys) for x in (key, value))
    return flash_kernel(query, key, value, chains, scale)


class FlashPattern:
    def __init__(self, ends: Tensor, device: torch.device, known: int = 0) -> None:
        self.calls = list(chains_of(ends.numpy(), known, device))

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scaling: float
    ) -> Tensor:
        query, key, value = (x.squeeze(0).transpose(0, 1) for x in (query, key, value))

        def attend(queries: Tensor, chains: Chains) -> Tensor:
            # The copies of keys and values are made again for the backward pass, and not kept.
            inputs = queries, key, value, chains, scaling
            output: Tensor = checkpoint(
                _attend, *inputs, use_reentrant=False, preserve_rng_state=False
            )
            return output

        if len(self.calls) == 1:
            return attend(query, self.calls[0])[None]
        parts = query.split([chains.queries for chains in self.calls])
        return torch.cat(list(map(attend, parts, self.calls)))[None]
