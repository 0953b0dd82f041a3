"""transformers' Trainer over a list of steps, for the encoder and the networks alike."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PrinterCallback, Trainer, TrainingArguments

from ..training.arguments import trainer_arguments
from ..training.monitor import Monitor
from ..training.settings import TrainSettings
from ..training.steps import Step


def fit(
    model: nn.Module,
    steps: Sequence[Step],
    loss: Callable[[int], Tensor],
    score_dev: Callable[[], dict[str, float]],
    metric: str,
    settings: TrainSettings,
    dtype: torch.dtype,
    seed: int,
    folder: Path,
) -> Monitor:
    """Train, or resume, and leave the model as it was after its best epoch on dev."""

    class StepTrainer(Trainer):  # type: ignore[misc]
        def compute_loss(self, _: Any, inputs: dict[str, int], **__: Any) -> Tensor:
            return loss(inputs["step"])

    trainer = StepTrainer(
        model=model,
        args=trainer_arguments(TrainingArguments, settings, dtype, seed, folder),
        train_dataset=[{"step": step} for step in range(len(steps))],
        data_collator=lambda rows: rows[0],
    )
    trainer.remove_callback(PrinterCallback)
    monitor = Monitor(folder, steps, score_dev, settings.checkpoint_seconds)
    monitor.train(trainer, metric)
    return monitor
