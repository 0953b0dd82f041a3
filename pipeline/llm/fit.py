"""Whether a model fits this machine, judged from its config before any weights are fetched."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModel

from ..core.errors import UserError
from ..core.hardware import GIB, Machine, this_machine
from .hub import fetching
from .loading import load_config
from .settings import ModelSettings

# Activations, adapter, optimizer state or KV cache, beside the weights.
WORKING_MEMORY = 2 * GIB
WORKING_SHARE = 0.3
LARGEST_CPU_MODEL = 2e9
FOUR_BIT_BYTES = 0.5625  # a weight, with its share of a float32 scale for every 64


@dataclass(frozen=True)
class Size:
    """Counts of weights."""

    total: int
    linear: int
    embeddings: int

    @classmethod
    def of(cls, config: Any) -> "Size":
        with fetching(config.name_or_path), torch.device("meta"):
            model = AutoModel.from_config(config, trust_remote_code=False)
        layers = (layer for layer in model.modules() if isinstance(layer, torch.nn.Linear))
        table = model.get_input_embeddings().weight.numel()
        head = 0 if getattr(config, "tie_word_embeddings", True) else table
        linear = sum(layer.weight.numel() for layer in layers)
        return cls(model.num_parameters() + head, linear, table + head)


def memory_needed(config: Any, nf4: bool, machine: Machine) -> float:
    """A checkpoint that is quantised already counts as 4 bits, the least that it could be."""
    size = Size.of(config)
    packed = size.linear if nf4 else 0
    if getattr(config, "quantization_config", None):
        packed = size.total - size.embeddings
    weights = packed * FOUR_BIT_BYTES + (size.total - packed) * machine.dtype.itemsize
    return weights * (1 + WORKING_SHARE) + WORKING_MEMORY


def require_fit(config: Any, nf4: bool, machine: Machine, advice: str) -> None:
    """Refuse a model that is plainly too large. Passing is no promise that it fits."""
    size = Size.of(config)
    if machine.device == "cpu" and size.total > LARGEST_CPU_MODEL:
        cause = f"needs a CUDA GPU, and {machine.gpu_fault or 'this machine has none'}"
    elif (needed := memory_needed(config, nf4, machine)) > machine.memory:
        holder = "GPU" if machine.device == "cuda" else "machine"
        cause = f"needs about {needed / GIB:.0f} GiB, and this {holder} has "
        cause += f"{machine.memory / GIB:.0f} GiB"
        if nf4 and size.linear < (size.total - size.embeddings) / 2:
            cause += ". NF4 packs linear layers only, and leaves its experts in 16 bits"
    else:
        return
    raise UserError(f"{config.name_or_path} {cause}. {advice}")


def require_fit_here(model: ModelSettings, advice: str) -> None:
    config = load_config(model.name, model.revision)
    if model.check_fit:
        advice += " To try anyway, set model.check_fit=false."
        require_fit(config, bool(model.quantization), this_machine(), advice)
