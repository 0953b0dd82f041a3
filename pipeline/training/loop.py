"""The training loop: transformers' Trainer over a list of steps."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PrinterCallback, Trainer, TrainingArguments
from transformers.integrations import get_available_reporting_integrations

from ..core.errors import UserError
from ..core.hardware import this_machine
from ..core.stage import StageInputs
from ..metrics.scores import Array
from .monitor import DevSet, Monitor
from .settings import TrainSettings
from .steps import Step

CHECKPOINTS = ".checkpoints"  # hidden, so that they outlive an interrupted stage


def trainer_arguments(
    kind: Any, settings: TrainSettings, dtype: torch.dtype, seed: int, folder: Path, **more: Any
) -> Any:
    """`kind` is TrainingArguments or a subclass, which gets `more` too."""
    report_to = [name for name in settings.report_to.split(",") if name != "none"]
    if missing := set(report_to) - set(installed := get_available_reporting_integrations()):
        raise UserError(
            f"train.report_to: {min(missing)} is unknown or not installed. "
            f"Installed are: {', '.join(installed)}."
        )
    arguments = kind(
        output_dir=str(folder),
        seed=seed,
        use_cpu=this_machine().device == "cpu",
        bf16=dtype == torch.bfloat16,
        fp16=dtype == torch.float16,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="linear",
        warmup_steps=settings.warmup,
        max_grad_norm=settings.max_grad_norm,
        # A row of the dataset is a whole step, and the dataset is the whole curriculum.
        num_train_epochs=1,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=False,
        save_strategy="no",
        logging_steps=10,
        logging_nan_inf_filter=False,  # it would wait for the GPU at every step
        disable_tqdm=True,
        report_to=report_to,
        **more,
    )
    # Seeing several GPUs, Trainer would wrap the model in DataParallel and merge steps.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def fit(
    model: nn.Module,
    steps: Sequence[Step],
    loss: Callable[[int], Tensor],
    dev: DevSet,
    score_dev: Callable[[], Array],
    settings: TrainSettings,
    dtype: torch.dtype,
    seed: int,
    out: Path,
) -> Monitor:
    """Train, or resume, and leave the model as it was after its best epoch on dev."""

    class StepTrainer(Trainer):  # type: ignore[misc]
        def compute_loss(self, _: Any, inputs: dict[str, int], **__: Any) -> Tensor:
            return loss(inputs["step"])

    folder = out / CHECKPOINTS
    trainer = StepTrainer(
        model=model,
        args=trainer_arguments(TrainingArguments, settings, dtype, seed, folder),
        train_dataset=[{"step": step} for step in range(len(steps))],
        data_collator=lambda rows: rows[0],
    )
    trainer.remove_callback(PrinterCallback)
    monitor = Monitor(folder, steps, dev, score_dev, settings.checkpoint_seconds)
    monitor.train(trainer)
    return monitor


def log_to_run(run: StageInputs, out: Path) -> None:
    os.environ["TENSORBOARD_LOGGING_DIR"] = str(run.path / "tensorboard" / out.name)
