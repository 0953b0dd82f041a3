"""What a pass costs in memory, and so how large it may be. docs/scale.md has the sums."""

from dataclasses import astuple, dataclass
from typing import Any

import psutil
import torch

from ..core.hardware import GIB
from .architecture import layer_shapes
from .attention import GPU_BLOCK

# Each pass repeats the history that its turns share, so larger ones waste less, up to about here.
LARGEST_PASS = {"cpu": 4096, "cuda": 8192}
# Of all memory and not of what is free, so that a repeated run cuts the same passes.
CPU_SHARE = 0.4
# The GPU allocator's fragments, the libraries' workspaces and one dequantised matrix.
RESERVE = 1.5 * GIB
# A float32 gradient, AdamW's two moments and autocast's 16-bit copy, beside each weight.
BYTES_PER_ADAPTER_WEIGHT = 14


@dataclass(frozen=True)
class Budget:
    tokens_per_pass: int
    checkpointing: bool


@dataclass(frozen=True)
class TokenCost:
    """Bytes that each token of a pass takes, with 16-bit activations."""

    layer: int  # what one layer keeps for the backward pass
    layers: int
    hidden: int
    logits: int  # at a token whose successor is scored

    @classmethod
    def of(cls, config: Any, longest: int) -> "TokenCost":
        config = config.get_text_config()
        hidden, shapes = config.hidden_size, map(astuple, layer_shapes(config))
        queries, keys, inner = map(max, zip(*shapes, strict=True))
        norms = 4 * (2 * hidden + queries + keys)  # their inputs, in float32
        adapters = 3 * (5 * hidden + queries + inner)  # each one's input and dropout mask
        feed_forward = 2 * 3 * inner
        # Queries and output, and for each block its own copy of the keys and values that it sees.
        attention = 2 * queries * (3 + 2 * (1 + longest / GPU_BLOCK))
        layer = round(norms + adapters + feed_forward + attention)
        return cls(layer, config.num_hidden_layers, hidden, 14 * config.vocab_size)

    def training(self, checkpointing: bool, scored_share: float) -> float:
        """With checkpointing each layer keeps its input alone. One at a time has gradients."""
        kept = self.layers * (2 * self.hidden if checkpointing else self.layer)
        return kept + 2 * self.layer + scored_share * self.logits

    def budget(
        self,
        room: float,
        longest: int,
        scored_share: float,
        largest: int,
        checkpointing: bool | None,
    ) -> Budget:
        """Checkpointing repeats the forward pass. It stays off if a pass then holds two of the
        longest prompts, for the history that passes repeat costs less than that.
        """

        def fitting(checkpointing: bool) -> int:
            return int(min(room / self.training(checkpointing, scored_share), largest))

        if checkpointing is None:
            checkpointing = fitting(False) < min(2 * longest, largest)
        return Budget(max(fitting(checkpointing), 1), checkpointing)


def room_for_passes(model: Any, trained: int = 0) -> float:
    """In bytes of 16-bit activations, after the training state of so many weights."""
    if model.device.type == "cuda":
        torch.cuda.empty_cache()
        free, total = torch.cuda.mem_get_info()
        cap = torch.cuda.get_per_process_memory_fraction() * total - torch.cuda.memory_reserved()
        room = min(free, cap) - RESERVE
    else:
        room = CPU_SHARE * psutil.virtual_memory().total
    itemsize = model.get_input_embeddings().weight.itemsize
    return float((room - BYTES_PER_ADAPTER_WEIGHT * trained) * 2 / itemsize)


def training_budget(
    model: Any,
    longest: int,
    scored_share: float,
    tokens_per_pass: int | None,
    checkpointing: bool | None,
) -> Budget:
    """Choose the pass size and checkpointing from free memory, unless the user has set them."""
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    cost, room = TokenCost.of(model.config, longest), room_for_passes(model, trained)
    if tokens_per_pass is None:
        largest = LARGEST_PASS[model.device.type]
        return cost.budget(room, longest, scored_share, largest, checkpointing)
    if checkpointing is None:
        checkpointing = max(tokens_per_pass, longest) * cost.training(False, scored_share) > room
    return Budget(tokens_per_pass, checkpointing)


def scoring_budget(model: Any, longest: int) -> int:
    """Scoring keeps nothing, but with short turns every eighth token can have logits."""
    cost = TokenCost.of(model.config, longest)
    fitting = room_for_passes(model) / (cost.layer + cost.logits / 8)
    # Rounded, so that a little more or less free memory cuts the same passes.
    return min(1 << max(int(fitting), 1).bit_length() - 1, LARGEST_PASS[model.device.type])
