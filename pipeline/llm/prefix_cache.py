"""The KV cache of a conversation's latest prompt, for its next prompt to build on."""

import numpy as np
import torch
from torch import Tensor

from .attention.patterns import Pattern
from .tree import Tokens, shared_length


class PrefixCache:
    def __init__(self) -> None:
        self._tokens: Tokens = np.empty(0, np.int32)
        self._layers: dict[int, Tensor] = {}  # keys and values: [2, heads, tokens, width]

    def start(self, prompt: Tokens) -> int:
        """How many leading tokens need no computing. The last always does, for its logits."""
        self._tokens = prompt[: shared_length(self._tokens, prompt[:-1])]
        return len(self._tokens)

    def around(self, pattern: Pattern) -> Pattern:
        """`pattern`, given the known keys and values ahead of the new ones."""
        known = len(self._tokens)

        def cached(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            both = torch.cat([key, value])
            if known:
                both = torch.cat([self._layers[layer][:, :, :known], both], dim=2)
            self._layers[layer] = both
            return pattern(layer, query, both[:1], both[1:], scale)

        return cached

    def finish(self, prompt: Tokens) -> None:
        """Every layer has run. A prompt's tokens are the first nodes of the tree of its answers."""
        self._tokens = prompt
