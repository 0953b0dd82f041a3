"""The processes that torchrun or `accelerate launch` started for one run."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

Item = TypeVar("Item")

# The others wait while the leader writes knowledge. If it dies, the launcher ends them.
PATIENCE = timedelta(days=14)
LAUNCHER_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_", "TORCHELASTIC_")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def launched(cls) -> "Team":
        if int(os.environ.get("LOCAL_RANK", -1)) < 0:
            return cls()
        return cls(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))

    @property
    def leads(self) -> bool:
        """The leader runs the stages that are done once, and writes every file."""
        return self.rank == 0

    @contextmanager
    def connected(self) -> Iterator[None]:
        if self.size == 1:
            yield
            return
        import torch

        backend = "gloo"
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
            backend = "cpu:gloo,cuda:nccl"
        torch.distributed.init_process_group(backend, timeout=PATIENCE)
        yield
        # While a trainer holds the group, its threads outlive this call and abort Python's exit.
        gc.collect()
        torch.distributed.destroy_process_group()

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This process's stretch of the items. It may be empty."""
        start, stop = (len(items) * rank // self.size for rank in (self.rank, self.rank + 1))
        return items[start:stop]

    def total(self, values: "Tensor") -> "Tensor":
        """The sum of every process's values, which are on the CPU."""
        if self.size > 1:
            import torch

            torch.distributed.all_reduce(values)
        return values

    def leaders(self, value: Item) -> Item:
        """The leader's value, in every process."""
        box = [value]
        if self.size > 1:
            import torch

            torch.distributed.broadcast_object_list(box, 0, device=torch.device("cpu"))
        return box[0]


ALONE = Team()
