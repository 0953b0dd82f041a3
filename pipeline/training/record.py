"""What a finished training leaves beside its weights: training.json, logs and the model card."""

import os
from dataclasses import asdict
from pathlib import Path

import torch

from ..curriculum.schedule import plan_epochs
from ..curriculum.settings import CurriculumSettings
from ..data.dialogue import gold_labels, load_taught, taught_file
from ..evaluation.card import render_card
from ..hardware import this_machine
from ..model.folder import CARD
from ..storage import file_digest, read_json, write_json, write_text
from .monitor import Monitor
from .settings import TrainSettings


def log_to_run(run: Path, out: Path) -> None:
    os.environ["TENSORBOARD_LOGGING_DIR"] = str(run / "tensorboard" / out.name)


def write_record(
    run: Path,
    out: Path,
    monitor: Monitor,
    settings: TrainSettings,
    curriculum: CurriculumSettings,
    metric: str,
    dtype: torch.dtype,
    seed: int,
) -> None:
    epochs, teacher = plan_epochs(curriculum, settings.epochs), run / "teacher"
    kept = monitor.steps[: monitor.best["step"]]
    record = {
        "seed": seed,
        "device": this_machine().device,
        "precision": str(dtype).removeprefix("torch."),
        "metric": metric,
        "utterances": len(gold_labels(load_taught(run, "train"))),
        "utterances_seen": len({example for step in kept for example in step.examples}),
        "data_digest": file_digest(taught_file(run, "train")),
        "teacher": read_json(teacher / "summary.json") if teacher.exists() else None,
        "kept_epoch": monitor.best["epoch"],
        "epochs": [e | asdict(epochs[e["epoch"] - 1]) for e in monitor.epochs],
        "losses": monitor.losses,
    }
    write_json(out / "training.json", record)
    write_text(out / "model" / CARD, render_card(out / "model", record))
