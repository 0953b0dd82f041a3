"""The evaluate stage: predictions, metrics and the report, from the saved model folder."""

from collections import Counter
from contextlib import closing
from dataclasses import asdict
from itertools import compress
from pathlib import Path
from typing import Any

from ..classic.features import load_scenes
from ..classic.model import ClassicModel
from ..curriculum.settings import CurriculumSettings
from ..curriculum.wheel import Wheel
from ..data.dialogue import gold_labels, load_split
from ..data.versions import are_versions
from ..knowledge.notes import load_notes
from ..model.folder import CARD, read_manifest
from ..model.scoring import probabilities
from ..model.settings import ModelSettings, ScoringSettings
from ..model.trained import open_scorer
from ..prompting.stage import load_answers, load_prompts
from ..storage import read_json, write_json, write_text
from ..team import Team
from .audit import shifts
from .bootstrap import Estimate, resampled
from .calibration import calibration_error
from .card import render_card
from .metrics import per_class, scores
from .predictions import FILES, gold_and_predicted, predictions_for, save_predictions
from .report import render_report
from .slices import by_confusability, by_shift


def run_stage(
    run: Path,
    out: Path,
    base: ModelSettings,
    curriculum: CurriculumSettings,
    metric: str,
    dataset: str | None,
    scoring: ScoringSettings,
    team: Team,
) -> None:
    manifest = read_manifest(run / "model")
    labels, wheel = manifest.labels, Wheel(manifest.labels, curriculum.wheel)
    if manifest.classic.network:
        network = ClassicModel.load(run / "model", manifest)
        scored = {split: network.scores(load_scenes(run, split)) for split in FILES}
    else:
        weights = manifest.base_model.model_copy(update={"tokens_per_pass": base.tokens_per_pass})
        in_use = manifest.model_copy(update={"base_model": weights})
        answers = load_answers(run).scored
        with closing(open_scorer(run / "model", in_use, scoring, answers, team)) as scorer:
            scored = {s: scorer.split_scores(load_prompts(run, s), s) for s in FILES}
    if not team.leads:
        return
    train = load_split(run, "train")
    [(majority, _)] = Counter(gold_labels(train)).most_common(1)
    metrics: dict[str, Any] = {"metric": metric, "temperature": manifest.temperature}
    predictions = {}
    for split in FILES:
        dialogues = load_split(run, split)
        rows = probabilities(scored[split], manifest.temperature)
        lacking = (
            notes.lack(manifest.knowledge, turn, dialogue.turns[turn].speaker)
            for dialogue, notes in zip(dialogues, load_notes(run, split), strict=False)
            for turn in dialogue.targets
        )
        predictions[split] = found = [
            row.model_copy(update={"knowledge_missing": lack})
            for row, lack in zip(predictions_for(dialogues, labels, rows), lacking, strict=True)
        ]
        copies = list(compress(dialogues, are_versions(dialogues, train)))
        save_predictions(out, split, found)
        gold, predicted = gold_and_predicted(found)
        classes = per_class(gold, predicted, labels)
        metrics[split] = {
            **scores(gold, predicted),
            "utterances": len(gold),
            "overlap": {"dialogues": len(copies), "utterances": len(gold_labels(copies))},
            "intervals": {name: asdict(Estimate.of(s)) for name, s in resampled(found).items()},
            "calibration_error": {
                "before": calibration_error(probabilities(scored[split]), gold, labels),
                "after": calibration_error(rows, gold, labels),
            },
            "per_class": classes,
            "slices": by_shift(found, shifts(dialogues)) | by_confusability(classes, wheel),
            "majority": {"label": majority, **scores(gold, [majority] * len(gold))},
        }
    metrics["saw_later_turns"] = {
        "history": manifest.prompt.later_turns > 0 or manifest.classic.sees_later_turns,
        "profiles": manifest.knowledge.enabled and manifest.knowledge.profiles,
    }
    write_json(out / "metrics.json", metrics)
    report = render_report(run, manifest, curriculum, dataset, metrics, predictions["test"])
    write_text(out / "report.html", report)
    card = render_card(run / "model", read_json(run / "training.json"), metrics)
    write_text(out / "model" / CARD, card)
