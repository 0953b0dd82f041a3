"""The evaluate stage: predictions, metrics and the report, from the saved model folder."""

from collections import Counter
from itertools import compress
from pathlib import Path

from ..core.distributed import ProcessGroup
from ..core.stage import StageInputs
from ..core.storage import write_json, write_text
from ..curriculum.settings import CurriculumSettings
from ..curriculum.wheel import Wheel
from ..data.dialogue import gold_labels, load_split
from ..data.versions import are_versions
from ..knowledge.notes import load_notes
from ..llm.log_probs import LogProbs, probabilities
from ..llm.settings import ModelSettings, ScoringSettings
from ..metrics.bootstrap import Estimate, resampled
from ..metrics.calibration import calibration_error
from ..metrics.predictions import (
    FILES,
    Prediction,
    gold_and_predicted,
    load_predictions,
    save_predictions,
)
from ..metrics.results import Majority, Overlap, Results, SplitResults
from ..metrics.scores import compute_metrics, per_class
from ..models.card import write_card
from ..models.manifest import Manifest
from ..models.registry import read_model
from ..training.record import TrainingRecord
from .audit import shifts
from .report import render_report
from .slices import by_confusability, by_shift


def run_stage(
    run: StageInputs,
    out: Path,
    base: ModelSettings,
    curriculum: CurriculumSettings,
    metric: str,
    dataset: str | None,
    scoring: ScoringSettings,
    process_group: ProcessGroup,
) -> None:
    family, manifest = read_model(run / "model")
    weights = manifest.base_model.model_copy(update=base.model_dump(include=base.operational))
    in_use = manifest.model_copy(update={"base_model": weights})
    scores = family.score_held_out(run, in_use, scoring, process_group)
    if not process_group.is_main:
        return
    wheel = Wheel(manifest.labels, curriculum.wheel)
    dev, test = (
        _split_results(run, out, split, rows, manifest, wheel)
        for split, rows in zip(FILES, scores, strict=True)
    )
    later = {
        "history": bool(manifest.describe("").later_turns),
        "profiles": manifest.knowledge.sees_later_turns,
    }
    results = Results(
        metric=metric, temperature=manifest.temperature, dev=dev, test=test, saw_later_turns=later
    )
    write_json(out / "metrics.json", results.model_dump())
    predictions, inputs = load_predictions(out, "test"), run / family.test_inputs
    report = render_report(run, manifest, curriculum, dataset, results, predictions, inputs)
    write_text(out / "report.html", report)
    write_card(out, run / "model", manifest, TrainingRecord.load(run), results)


def _split_results(
    run: StageInputs, out: Path, split: str, scores: LogProbs, manifest: Manifest, wheel: Wheel
) -> SplitResults:
    """Save a split's predictions, and work out its metrics."""
    dialogues, train, labels = load_split(run, split), load_split(run, "train"), manifest.labels
    rows = probabilities(scores, manifest.temperature)
    places = (
        (d, turn, notes.lack(manifest.knowledge, turn, d.turns[turn].speaker))
        for d, notes in zip(dialogues, load_notes(run, split), strict=False)
        for turn in d.targets
    )
    found = [
        Prediction.of(dialogue, turn, labels, row, knowledge_missing=lack)
        for (dialogue, turn, lack), row in zip(places, rows, strict=True)
    ]
    save_predictions(out, split, found)
    gold, predicted = gold_and_predicted(found)
    classes = per_class(gold, predicted, labels)
    copies = list(compress(dialogues, are_versions(dialogues, train)))
    [(majority, _)] = Counter(gold_labels(train)).most_common(1)
    return SplitResults(
        **dict(compute_metrics(gold, predicted)),
        utterances=len(gold),
        overlap=Overlap(dialogues=len(copies), utterances=len(gold_labels(copies))),
        intervals={name: Estimate.of(samples) for name, samples in resampled(found).items()},
        calibration_error={
            "before": calibration_error(probabilities(scores), gold, labels),
            "after": calibration_error(rows, gold, labels),
        },
        per_class=classes,
        slices={**by_shift(found, shifts(dialogues)), **by_confusability(classes, wheel)},
        majority=Majority(label=majority, **dict(compute_metrics(gold, [majority] * len(gold)))),
    )
