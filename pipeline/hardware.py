"""The device and precision that suit this machine, and whether a model fits on it."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from .errors import UserError

GIB = 2**30
# Activations, adapter, optimizer state or key-value cache, beside the weights.
WORKING_MEMORY = 2 * GIB
WORKING_SHARE = 0.3
LARGEST_CPU_MODEL = 2e9


@dataclass(frozen=True)
class Machine:
    device: str
    dtype: torch.dtype
    memory: int


def this_machine() -> Machine:
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        memory = torch.cuda.get_device_properties().total_memory
        return Machine("cuda", torch.bfloat16 if native else torch.float16, memory)
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    native = torch.cpu.get_capabilities().get("avx512_bf16")
    return Machine(
        "cpu", torch.bfloat16 if native else torch.float32, psutil.virtual_memory().total
    )


@contextmanager
def side_by_side(device: torch.device, jobs: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that gives each of two jobs half of a CPU's threads.

    Attention is many small operations, which share out badly among threads.
    """
    threads = torch.get_num_threads()
    if device.type != "cpu" or jobs < 2 or threads % 2:
        yield map
        return
    pool = ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def parameter_count(name: str) -> float:
    """A model's size without a download: from its files or its name, and 0 if neither tells."""
    if Path(name).is_dir():
        return sum(file.stat().st_size for file in Path(name).glob("*.safetensors")) / 2
    size = re.search(r"[-_](\d+(?:\.\d+)?)([bm])(?![a-z])", name.lower())
    return float(size[1]) * {"b": 1e9, "m": 1e6}[size[2]] if size else 0


def memory_needed(name: str, four_bit: bool, machine: Machine) -> float:
    weights = parameter_count(name) * (0.75 if four_bit else machine.dtype.itemsize)
    return weights * (1 + WORKING_SHARE) + WORKING_MEMORY


def require_fit(name: str, four_bit: bool, machine: Machine, advice: str) -> None:
    """Refuse a model that is plainly too large. Passing is no promise that it fits."""
    needed = memory_needed(name, four_bit, machine)
    if machine.device == "cpu" and parameter_count(name) > LARGEST_CPU_MODEL:
        cause = "needs a CUDA GPU, and this machine has none"
    elif needed > machine.memory:
        holder = "GPU" if machine.device == "cuda" else "machine"
        cause = f"needs about {needed / GIB:.0f} GiB, and this {holder} has "
        cause += f"{machine.memory / GIB:.0f} GiB"
    else:
        return
    raise UserError(f"{name} {cause}. {advice}")
