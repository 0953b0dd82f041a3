"""What a pass costs in GPU memory, and so how large it may be. docs/performance.md has the sums."""

from dataclasses import dataclass
from typing import Any

import torch

from ..hardware import GIB

CPU_PASS = 2048
LARGEST_PASS = 8192  # beyond this a GPU is no faster
# The allocator's fragments, the libraries' workspaces and one dequantised matrix.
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
        hidden, heads = config.hidden_size, config.num_attention_heads
        inner = getattr(config, "intermediate_size", None) or 4 * hidden
        width = getattr(config, "head_dim", None) or hidden // heads
        queries = heads * width
        keys = (getattr(config, "num_key_value_heads", None) or heads) * width
        norms = 4 * (2 * hidden + queries + keys)  # their inputs, in float32
        adapters = 3 * (5 * hidden + queries + inner)  # each one's input and dropout mask
        feed_forward = 2 * 3 * inner
        # Queries, output, and for each block of 512 its own copy of all the keys that it sees.
        attention = 2 * queries * (3 + 2 * (1 + longest / 512))
        layer = round(norms + adapters + feed_forward + attention)
        return cls(layer, config.num_hidden_layers, hidden, 14 * config.vocab_size)

    def training(self, checkpointing: bool, scored_share: float) -> float:
        """With checkpointing each layer keeps its input alone. One at a time has gradients."""
        kept = self.layers * (2 * self.hidden if checkpointing else self.layer)
        return kept + 2 * self.layer + scored_share * self.logits


def plan_training(
    cost: TokenCost, room: float, longest: int, scored_share: float, checkpointing: bool | None
) -> Budget:
    """Checkpointing costs a third more work. It is left off if passes can be long enough without,
    which is when the history that each pass repeats is a smaller part than that.
    """

    def fitting(checkpointing: bool) -> int:
        return int(min(room / cost.training(checkpointing, scored_share), LARGEST_PASS))

    if checkpointing is None:
        checkpointing = fitting(False) < min(2 * longest, LARGEST_PASS)
    return Budget(max(fitting(checkpointing), 1), checkpointing)


def free_memory(model: Any) -> float:
    """On the model's GPU, after its adapter's training state and the reserve."""
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    allowed = torch.cuda.get_per_process_memory_fraction() * total - torch.cuda.memory_reserved()
    adapter = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    return float(min(free, allowed) - BYTES_PER_ADAPTER_WEIGHT * adapter - RESERVE)


def training_budget(
    model: Any,
    longest: int,
    scored_share: float,
    tokens_per_pass: int | None,
    checkpointing: bool | None,
) -> Budget:
    """What the user has not set is chosen from free memory."""
    if model.device.type != "cuda":
        return Budget(tokens_per_pass or CPU_PASS, bool(checkpointing))
    cost, room = TokenCost.of(model.config, longest), free_memory(model)
    planned = plan_training(cost, room, longest, scored_share, checkpointing)
    if tokens_per_pass is None:
        return planned
    too_large = tokens_per_pass > planned.tokens_per_pass
    return Budget(tokens_per_pass, planned.checkpointing or (checkpointing is None and too_large))


def scoring_budget(model: Any, longest: int) -> int:
    """Scoring keeps nothing, but with short turns every eighth token can have logits."""
    if model.device.type != "cuda":
        return CPU_PASS
    cost = TokenCost.of(model.config, longest)
    fitting = min(free_memory(model) / (cost.layer + cost.logits / 8), LARGEST_PASS)
    # Rounded, so that a team's cards, and a run and its repeat, cut the same passes.
    return 1 << max(int(fitting), 1).bit_length() - 1
