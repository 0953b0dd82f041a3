"""report.html: one file, with no script and nothing to fetch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from platform import python_version
from typing import Any

from ..core.stage import StageInputs
from ..core.storage import file_digest, read_json
from ..curriculum.settings import CurriculumSettings
from ..curriculum.stage import load_curriculum
from ..data.dialogue import SPLITS, Dialogue, Turn, load_split
from ..knowledge.notes import Knowledge, load_notes
from ..metrics.documents import document
from ..metrics.predictions import Prediction
from ..metrics.results import Results
from ..metrics.scores import METRIC_NAMES
from ..models.manifest import Manifest
from ..retrieval.entries import Demonstration, load_demonstrations
from ..training.record import TrainingRecord
from . import charts
from .audit import repeats, split_counts

MISTAKES = 12
CONTEXT_TURNS = 4
PACKAGES = ("prc-emo", "torch", "transformers", "trl", "peft", "sentence-transformers")


@dataclass(frozen=True)
class Mistake:
    prediction: Prediction
    context: Sequence[Turn]
    knowledge: Knowledge
    demonstrations: Sequence[Demonstration]


def render_report(
    run: StageInputs,
    manifest: Manifest,
    curriculum: CurriculumSettings,
    dataset: str | None,
    metrics: Results,
    predictions: Sequence[Prediction],
    test_inputs: Path,
) -> str:
    splits = {split: load_split(run, split) for split in SPLITS}
    training = TrainingRecord.load(run)
    by_bucket = defaultdict(list)
    for difficulty, bucket in load_curriculum(run):
        by_bucket[bucket].append(difficulty)
    return document(Path(__file__).with_name("report.html.jinja"), autoescape=True).render(
        dataset=dataset,
        manifest=manifest,
        model=manifest.describe(Path(manifest.base_model.name).name),
        curriculum=curriculum,
        metrics=metrics,
        training=training,
        confusion=Counter((row.gold, row.label) for row in predictions),
        learning_curve=charts.learning_curve(
            training, len(by_bucket), METRIC_NAMES[metrics.metric]
        ),
        difficulty_histogram=charts.difficulty_histogram(by_bucket),
        mistakes=list(_mistakes(run, splits["test"], predictions)),
        counts={split: split_counts(dialogues) for split, dialogues in splits.items()},
        repeats=repeats(splits),
        knowledge=_summary(run / "knowledge"),
        bank=_summary(run / "bank"),
        input_hash=file_digest(test_inputs)[:16],
        versions={"Python": python_version()} | {name: version(name) for name in PACKAGES},
    )


def _summary(folder: Path) -> Any:
    return read_json(folder / "summary.json") if folder.exists() else None


def _mistakes(
    run: StageInputs, dialogues: Sequence[Dialogue], predictions: Sequence[Prediction]
) -> Iterator[Mistake]:
    wrong = [index for index, row in enumerate(predictions) if row.label != row.gold]
    wrong.sort(key=lambda index: -max(predictions[index].probabilities.values()))
    cases = {d.id: (d, n) for d, n in zip(dialogues, load_notes(run, "test"), strict=False)}
    demonstrations = list(islice(load_demonstrations(run, "test"), len(predictions)))
    for index in wrong[:MISTAKES]:
        row = predictions[index]
        dialogue, notes = cases[row.dialogue_id]
        yield Mistake(
            row,
            dialogue.turns[max(row.turn - CONTEXT_TURNS, 0) : row.turn],
            notes.about(row.turn, row.speaker),
            demonstrations[index],
        )
