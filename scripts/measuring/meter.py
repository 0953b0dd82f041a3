"""Time, tokens and memory, measured in the same way for every contender."""

import resource
import sys
import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from prc_emo.core.hardware import GIB, this_machine


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


@dataclass(frozen=True)
class Lap:
    utterances: int
    tokens: int
    seconds: float


class Meter:
    """Counts the tokens that enter a model, padding included."""

    def __init__(self, model: Any) -> None:
        self.laps: list[Lap] = []
        self.start()
        model.get_input_embeddings().register_forward_pre_hook(self._count)

    def _count(self, _: Any, inputs: tuple[torch.Tensor]) -> None:
        self.tokens += inputs[0].numel()

    def start(self) -> None:
        self.tokens, self.started = 0, now()

    def lap(self, utterances: int) -> None:
        self.laps.append(Lap(utterances, self.tokens, now() - self.started))
        self.start()


def peak_gib() -> float:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_reserved() / GIB
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / GIB


@cache
def matrix_rate() -> float:
    """Floating-point operations a second in large matrix products: the best of ten."""
    machine = this_machine()
    size = 8192 if machine.device == "cuda" else 2048
    matrix = torch.randn(size, size).to(machine.device, machine.dtype)
    times = []
    for _ in range(10):
        start = now()
        torch.nn.functional.linear(matrix, matrix)
        times.append(now() - start)
    return 2 * size**3 / min(times)


def layer_weights(model_name: str) -> int:
    """The weights that every token is multiplied by: all but the embeddings and the head."""
    from transformers import AutoConfig, AutoModel

    with torch.device("meta"):
        model = AutoModel.from_config(AutoConfig.from_pretrained(model_name))
    return int(model.num_parameters(exclude_embeddings=True))
