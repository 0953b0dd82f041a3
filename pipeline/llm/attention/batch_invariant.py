"""Tree attention for scoring in bfloat16 on a CPU, where a result is the same in any batch.

A sum taken in another order now and then rounds the other way, and through the layers that grows
until labels change. Other layers treat each token alone. Here every sum over keys is a matrix
product whose terms come in an order fixed by their positions, and masked keys add exact zeros.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .blocks import CPU_BLOCK, blocks_of, masked, sees

# Positions whose keys go into one product. With a block's own pairs that makes at most 512 terms,
# which oneDNN adds in one run.
SPAN = 256
ONES = 16  # columns; one would do, but is slower
SAFE_SUMS = (1e-25, 1e25)


class BatchInvariantPattern:
    def __init__(self, ends: Tensor, positions: Tensor, known: int) -> None:
        # In depth-first order, a node's parent is the last node before it that is one level up.
        places = positions * len(ends) + torch.arange(len(ends))
        ordered, nodes = places.sort()
        parents = nodes[torch.searchsorted(ordered, places - len(ends)) - 1]
        self.blocks = []
        for queries, keys in blocks_of(ends, known, CPU_BLOCK):
            keys, visible = _paired(queries, keys, ends, positions, parents)
            spans = positions[keys] // SPAN
            sizes = spans.unique(return_counts=True)[1].tolist()
            parts = [
                masked(keys[some], visible[:, some], torch.bfloat16)
                for some in spans.argsort(stable=True).split(sizes)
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


def _paired(
    queries: Tensor, keys: Tensor, ends: Tensor, positions: Tensor, parents: Tensor
) -> tuple[Tensor, Tensor]:
    """The processor takes terms two at a time, so a key must always have the same partner.

    Each key at an odd position goes with a copy of its parent, and any key left over with a blank.
    """
    odd = positions[keys] % 2 == 1
    seconds = keys[odd | ~torch.isin(keys, parents[keys[odd]])]
    whole = positions[seconds] % 2 == 1
    firsts = torch.where(whole, parents[seconds], seconds)
    visible = sees(queries, seconds, ends)
    # A parent sees itself in the pair of its first child.
    itself = (queries[:, None] == firsts) & (seconds == firsts + 1)
    pairs = torch.stack([visible | itself, visible & whole], -1)
    return torch.stack([firsts, seconds], -1).flatten(), pairs.flatten(1)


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
