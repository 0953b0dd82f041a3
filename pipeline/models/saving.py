"""The end of any family's train stage: the manifest, training.json and the model card."""

from dataclasses import asdict
from pathlib import Path

import torch

from ..core.hardware import this_machine
from ..core.stage import StageInputs
from ..core.storage import file_digest, read_json, write_json
from ..curriculum.schedule import plan_epochs
from ..curriculum.settings import CurriculumSettings
from ..data.dialogue import gold_labels, load_examples
from ..training.monitor import Monitor
from ..training.record import TrainingRecord
from .card import write_card
from .manifest import Manifest


def finish_training(
    run: StageInputs,
    out: Path,
    manifest: Manifest,
    monitor: Monitor,
    curriculum: CurriculumSettings,
    dtype: torch.dtype,
    seed: int,
) -> None:
    """The family's own files must be in `out`/model by now."""
    manifest = manifest.named(out / "model")
    manifest.save(out / "model")
    planned, teacher = (
        plan_epochs(curriculum, monitor.steps[-1].epoch),
        run / "teacher/summary.json",
    )
    record = TrainingRecord(
        seed=seed,
        device=this_machine().device,
        precision=str(dtype).removeprefix("torch."),
        metric=monitor.dev.metric,
        utterances=len(gold_labels(load_examples(run, "train"))),
        utterances_seen=len(
            {e for step in monitor.steps[: monitor.best.step] for e in step.examples}
        ),
        data_digest=file_digest(run / run.training_set),
        teacher=read_json(teacher) if teacher.exists() else None,
        kept_epoch=monitor.best.epoch,
        epochs=[e.model_copy(update=asdict(planned[e.epoch - 1])) for e in monitor.epochs],
        losses=monitor.losses,
    )
    write_json(out / "training.json", record.model_dump())
    write_card(out, out / "model", manifest, record, None)
