"""The evaluate stage: predictions, metrics and the report, from the saved model folder."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..curriculum.settings import CurriculumSettings
from ..curriculum.wheel import Wheel
from ..data.dialogue import gold_labels, load_split
from ..hardware import this_machine
from ..model.folder import load_trained_model, read_manifest
from ..model.scoring import label_probabilities
from ..model.settings import ModelSettings
from ..prompting.stage import load_answers, load_prompts
from ..storage import write_json, write_text
from .audit import shifts
from .bootstrap import Estimate, resampled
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
) -> None:
    manifest = read_manifest(run / "model")
    labels, wheel = manifest.labels, Wheel(manifest.labels, curriculum.wheel)
    model = load_trained_model(run / "model", this_machine())
    answers = load_answers(run).scored
    [(majority, _)] = Counter(gold_labels(load_split(run, "train"))).most_common(1)
    metrics: dict[str, Any] = {"metric": metric}
    predictions = {}
    for split in FILES:
        dialogues, prompts = load_split(run, split), load_prompts(run, split)
        rows = label_probabilities(model, prompts, answers, base.tokens_per_pass, split)
        predictions[split] = found = predictions_for(dialogues, labels, rows)
        save_predictions(out, split, found)
        gold, predicted = gold_and_predicted(found)
        classes = per_class(gold, predicted, labels)
        metrics[split] = {
            **scores(gold, predicted),
            "utterances": len(gold),
            "intervals": {name: asdict(Estimate.of(s)) for name, s in resampled(found).items()},
            "per_class": classes,
            "slices": by_shift(found, shifts(dialogues)) | by_confusability(classes, wheel),
            "majority": {"label": majority, **scores(gold, [majority] * len(gold))},
        }
    metrics["saw_later_turns"] = {
        "history": manifest.prompt.later_turns > 0,
        "profiles": manifest.knowledge.enabled and manifest.knowledge.profiles,
    }
    write_json(out / "metrics.json", metrics)
    report = render_report(run, manifest, curriculum, dataset, metrics, predictions["test"])
    write_text(out / "report.html", report)
