"""Advance many prompts a token at a time, for generation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import DynamicCache

from .attention.patterns import pattern_for, takes_trees
from .tree import Tokens, build_tree


def _left_padded(rows: Sequence[Any], device: torch.device) -> tuple[Tensor, Tensor]:
    """The rows as one matrix that they end together in, and where it holds something."""
    lengths = torch.tensor([len(row) for row in rows], device=device)
    width = int(lengths.max())
    matrix = np.stack([np.pad(row, (width - len(row), 0)) for row in rows])
    present = torch.arange(width, device=device) >= width - lengths[:, None]
    return torch.tensor(matrix, device=device).long(), present


class TreeDecoder:
    """Reads the prompts as one prefix tree, then keeps each row's keys and values in place.

    The stock cache copies itself at every token and repeats keys for every query head. On a CPU
    that traffic costs more than the model does.
    """

    def __init__(self, model: Any, prompts: Sequence[Tokens], room: int) -> None:
        self.model = model
        device = model.device
        tree = build_tree(prompts)
        nodes, present = _left_padded(tree.paths, device)
        self.length = nodes.shape[1]
        self.positions = present.sum(1, keepdim=True)
        self.mask = torch.zeros(len(prompts), 1, 1, self.length + room).to(device, model.dtype)
        self.mask[:, 0, 0, : self.length].masked_fill_(~present, -torch.inf)
        self.memory: dict[int, Tensor] = {}  # by layer: [2, rows, heads, tokens, width]
        in_tree = pattern_for(model, torch.tensor(tree.ends))

        def remember(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            _, heads, _, width = key.shape
            memory = key.new_empty(2, len(prompts), heads, self.length + room, width)
            memory[..., : self.length, :] = torch.cat([key, value])[:, :, nodes].transpose(1, 2)
            self.memory[layer] = memory
            return in_tree(layer, query, key, value, scale)

        self.logits: Tensor = model(
            input_ids=torch.tensor(tree.tokens, device=device).long()[None],
            position_ids=torch.tensor(tree.positions, device=device)[None],
            logits_to_keep=nodes[:, -1],
            use_cache=False,
            pattern=remember,
        ).logits[0]

    def advance(self, tokens: Tensor) -> None:
        self.length += 1
        self.logits = self.model(
            input_ids=tokens[:, None],
            position_ids=self.positions,
            use_cache=False,
            pattern=self._attend,
        ).logits[:, 0]
        self.positions = self.positions + 1

    def keep(self, rows: Tensor) -> None:
        """Drop all other rows. `rows` names for each place the row that moves there."""
        moved = torch.nonzero(rows != torch.arange(len(rows), device=rows.device))[:, 0]
        for layer, memory in self.memory.items():
            memory[:, moved, :, : self.length] = memory[:, rows[moved], :, : self.length]
            self.memory[layer] = memory[:, : len(rows)]
        self.mask, self.positions = self.mask[rows], self.positions[rows]

    def _attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        keys, values = self.memory[layer][..., : self.length, :]
        keys[:, :, -1:], values[:, :, -1:] = key, value
        rows, heads, _, width = query.shape
        # The query heads that share a key head go in as that head's several queries.
        grouped = query.reshape(rows, key.shape[1], -1, width)
        mask = self.mask[..., : self.length]
        output = scaled_dot_product_attention(grouped, keys, values, attn_mask=mask, scale=scale)
        return output.reshape(rows, 1, heads, width)


class RowDecoder:
    """Decodes with the model's own KV cache, for models whose layers would ignore a tree."""

    def __init__(self, model: Any, prompts: Sequence[Tokens]) -> None:
        self.model = model
        self.cache = DynamicCache(config=model.config)
        tokens, self.present = _left_padded(prompts, model.device)
        self._forward(tokens)

    def advance(self, tokens: Tensor) -> None:
        self.present = torch.nn.functional.pad(self.present, (0, 1), value=True)
        self._forward(tokens[:, None])

    def keep(self, rows: Tensor) -> None:
        self.cache.reorder_cache(rows)
        self.present = self.present[rows]

    def _forward(self, tokens: Tensor) -> None:
        positions = (self.present.cumsum(1) - 1).clamp(min=0)
        self.logits: Tensor = self.model(
            input_ids=tokens,
            attention_mask=self.present.long(),
            position_ids=positions[:, -tokens.shape[1] :],
            cache=self.cache,
            use_cache=True,
            logits_to_keep=1,
        ).logits[:, -1]


def start_decoding(model: Any, prompts: Sequence[Tokens], room: int) -> TreeDecoder | RowDecoder:
    """A decoder whose `logits` predict each prompt's next token, with room for so many more."""
    return TreeDecoder(model, prompts, room) if takes_trees(model) else RowDecoder(model, prompts)
