"""The processes that torchrun or `accelerate launch` started for one run."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


# The other ranks wait while rank 0 writes knowledge. If it dies, the launcher ends them.
TIMEOUT = timedelta(days=14)
LAUNCHER_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_", "TORCHELASTIC_")


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    world_size: int = 1

    @classmethod
    def launched(cls) -> "ProcessGroup":
        """Read from the environment, since every command asks and importing torch takes seconds."""
        if int(os.environ.get("LOCAL_RANK", -1)) < 0:
            return cls()
        return cls(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))

    @property
    def is_main(self) -> bool:
        """The main process runs the stages that are done once, and writes every file."""
        return self.rank == 0

    @contextmanager
    def connected(self) -> Iterator[None]:
        if self.world_size == 1:
            yield
            return
        import torch
        from accelerate import PartialState

        cpu = not torch.cuda.is_available()
        state = PartialState(cpu, backend="gloo" if cpu else "cpu:gloo,cuda:nccl", timeout=TIMEOUT)
        yield
        # While a trainer holds the group, its threads outlive this call and abort Python's exit.
        gc.collect()
        state.destroy_process_group()

    def shard[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        """This rank's part of the items. It may be empty."""
        start, stop = (len(items) * r // self.world_size for r in (self.rank, self.rank + 1))
        return items[start:stop]

    def all_reduce(self, values: "Tensor") -> "Tensor":
        """The sum of every rank's values, which are on the CPU."""
        if self.world_size > 1:
            import torch

            torch.distributed.all_reduce(values)
        return values

    def broadcast[Item](self, value: Item) -> Item:
        """The main process's value, on every rank."""
        box = [value]
        if self.world_size > 1:
            import torch

            torch.distributed.broadcast_object_list(box, 0, device=torch.device("cpu"))
        return box[0]


SINGLE_PROCESS = ProcessGroup()
