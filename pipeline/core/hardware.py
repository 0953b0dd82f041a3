"""The device and precision that suit this machine."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import psutil
import torch

log = logging.getLogger(__name__)

GIB = 2**30


@dataclass(frozen=True)
class Machine:
    device: str
    dtype: torch.dtype
    memory: int
    gpu_fault: str = ""  # why a GPU that is there cannot be used


def this_machine() -> Machine:
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        memory = torch.cuda.get_device_properties().total_memory
        return Machine("cuda", torch.bfloat16 if native else torch.float16, memory)
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    native = torch.cpu.get_capabilities().get("avx512_bf16")
    dtype = torch.bfloat16 if native else torch.float32
    return Machine("cpu", dtype, psutil.virtual_memory().total, gpu_fault())


@cache
def gpu_fault() -> str:
    """A GPU that CUDA cannot start on looks like no GPU, but the driver still counts it."""
    if not torch.cuda.device_count():
        return ""
    try:
        torch.cuda.init()
    except RuntimeError as error:
        fault = f"torch cannot use this machine's GPU: {str(error).partition('. ')[0]}"
        if "driver" in str(error):
            fault += (
                f". torch {torch.__version__} is built for CUDA {torch.version.cuda}: update the "
                "NVIDIA driver, or install a build of torch for the CUDA that nvidia-smi shows"
            )
        log.warning("Using the CPU, because %s.", fault)
        return fault
    return ""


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
