"""What a pass costs in memory, and so how large it may be. docs/scale.md has the sums."""

from dataclasses import astuple, dataclass
from typing import Any

import psutil
import torch

from ..core.hardware import GIB
from .architecture import layer_shapes
from .attention.blocks import GPU_BLOCK
from .attention.patterns import recomputes_attention
from .lean.swap import has_lean_decoder

# Each pass repeats the history that its turns share, so larger ones waste less, up to about here.
LARGEST_PASS = {"cpu": 4096, "cuda": 8192}
# Of all memory and not of what is free, so that a repeated run cuts the same passes.
CPU_SHARE = 0.4
# The GPU allocator's fragments, the libraries' workspaces and one dequantised matrix.
RESERVE = 1.5 * GIB
# A float32 gradient, AdamW's two moments and autocast's 16-bit copy, beside each weight.
BYTES_PER_ADAPTER_WEIGHT = 14


@dataclass(frozen=True)
class TokenCost:
    """Bytes that each token of a pass takes, with 16-bit activations."""

    layer: int  # what one layer keeps for the backward pass
    layers: int
    hidden: int
    logits: int  # at a token whose successor is scored

    @classmethod
    def of(
        cls, config: Any, longest: int, lean: bool = False, recomputed: bool = False
    ) -> "TokenCost":
        """`lean` is for the lean decoder layer, and `recomputed` for attention that is."""
        config = config.get_text_config()
        hidden, shapes = config.hidden_size, map(astuple, layer_shapes(config))
        queries, keys, inner = map(max, zip(*shapes, strict=True))
        # Otherwise each block keeps its own copy of the keys and values that it sees.
        copies = keys if recomputed else queries * (1 + longest / GPU_BLOCK)
        attention = 2 * (2 * queries + 2 * copies + (0 if recomputed else queries))
        if lean:
            head_norms = (queries + keys) * (config.model_type == "qwen3")
            rest = 2 * (2 * hidden + head_norms + 2 * inner)
        else:
            norms = 4 * (2 * hidden + queries + keys)  # their inputs, in float32
            adapters = 3 * (5 * hidden + queries + inner)  # each one's input and dropout mask
            rest = norms + adapters + 2 * 3 * inner
        return cls(
            round(attention + rest), config.num_hidden_layers, hidden, 14 * config.vocab_size
        )

    @classmethod
    def of_model(cls, model: Any, longest: int) -> "TokenCost":
        return cls.of(model.config, longest, has_lean_decoder(model), recomputes_attention(model))

    def training(self, checkpointed: int, scored_share: float) -> float:
        """A checkpointed layer keeps its input alone. One layer at a time has gradients."""
        kept = checkpointed * 2 * self.hidden + (self.layers - checkpointed) * self.layer
        return kept + 2 * self.layer + scored_share * self.logits


@dataclass(frozen=True)
class Budget:
    """How large a training pass may be, and how many layers it must then checkpoint."""

    cost: TokenCost
    room: float
    scored_share: float
    checkpointing: bool | None = None  # all layers or none, if the user has chosen

    def fitting(self, checkpointed: int) -> int:
        return int(self.room / self.cost.training(checkpointed, self.scored_share))

    def checkpointed_layers(self, tokens: int) -> int:
        layers = self.cost.layers
        if self.checkpointing is not None:
            return layers * self.checkpointing
        return next((count for count in range(layers) if tokens <= self.fitting(count)), layers)

    def tokens_per_pass(self, longest: int, largest: int) -> int:
        """As many as fit without checkpointing, which repeats a layer's forward pass.

        But a pass holds two of the longest prompts if it can. With less, the history that passes
        repeat would cost more than checkpointing does.
        """
        wanted = min(2 * longest, largest)
        return max(min(self.fitting(self.checkpointed_layers(wanted)), largest), 1)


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
    model: Any, longest: int, scored_share: float, checkpointing: bool | None
) -> Budget:
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    room = room_for_passes(model, trained)
    return Budget(TokenCost.of_model(model, longest), room, scored_share, checkpointing)


def scoring_budget(model: Any, longest: int) -> int:
    """Scoring keeps nothing, but with short turns every eighth token can have logits."""
    cost = TokenCost.of(model.config, longest)
    fitting = room_for_passes(model) / (cost.layer + cost.logits / 8)
    # Rounded, so that a little more or less free memory cuts the same passes.
    return min(1 << max(int(fitting), 1).bit_length() - 1, LARGEST_PASS[model.device.type])
