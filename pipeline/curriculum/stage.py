"""The curriculum stage: a difficulty and a bucket for each training dialogue."""

import csv
import logging
from pathlib import Path

from ..core.stage import RunFiles, StageInputs
from ..data.dialogue import load_examples, load_labels
from ..data.spreadsheet import write_sheet
from .difficulty import difficulty
from .schedule import assign_buckets
from .settings import CurriculumSettings
from .table import read_difficulties
from .wheel import Wheel

log = logging.getLogger(__name__)


def run_stage(run: StageInputs, out: Path, settings: CurriculumSettings) -> None:
    dialogues = load_examples(run, "train")
    wheel = Wheel(load_labels(run), settings.wheel)
    if wheel.unplaced and settings.enabled:
        log.warning(
            "Not on the emotion wheel, so their shifts count unweighted: %s. To place a label, "
            "give it an angle or a similar emotion under curriculum.wheel.",
            ", ".join(wheel.unplaced),
        )
    ids = [dialogue.id for dialogue in dialogues]
    if settings.difficulty_table:
        scores = read_difficulties(settings.difficulty_table, ids)
    else:
        scores = [difficulty(dialogue, wheel, settings) for dialogue in dialogues]
    sizes = [len(dialogue.targets) for dialogue in dialogues]
    buckets = assign_buckets(scores, sizes, settings.buckets if settings.has_buckets else 1)
    write_sheet(
        out / "curriculum.csv",
        ["dialogue_id", "difficulty", "bucket"],
        zip(ids, scores, buckets, strict=True),
    )


def load_curriculum(run: RunFiles) -> list[tuple[float, int]]:
    """Each training dialogue's difficulty and bucket, in the order of the split."""
    with (run / "curriculum.csv").open(encoding="utf-8", newline="") as file:
        return [(float(row["difficulty"]), int(row["bucket"])) for row in csv.DictReader(file)]
