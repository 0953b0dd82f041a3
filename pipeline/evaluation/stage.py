"""The evaluate stage: predictions and metrics on dev and test, from the saved model folder."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..data.dialogue import gold_labels, load_split, plain_rows
from ..hardware import this_machine
from ..model.folder import load_trained_model, read_manifest
from ..model.scoring import label_probabilities
from ..model.settings import ModelSettings
from ..prompting.stage import load_answers, load_prompts
from ..storage import write_json, write_jsonl
from .metrics import per_class, scores

PREDICTIONS = {"dev": "predictions.dev.jsonl", "test": "predictions.jsonl"}


def run_stage(run: Path, out: Path, base: ModelSettings, metric: str) -> None:
    manifest = read_manifest(run / "model")
    labels = manifest.labels
    model = load_trained_model(run / "model", this_machine())
    answers = load_answers(run).scored
    [(majority, _)] = Counter(gold_labels(load_split(run, "train"))).most_common(1)
    metrics: dict[str, Any] = {"metric": metric}
    for split, file in PREDICTIONS.items():
        dialogues = load_split(run, split)
        gold = gold_labels(dialogues)
        prompts = load_prompts(run, split)
        rows = label_probabilities(model, prompts, answers, base.tokens_per_pass, split)
        predicted = [labels[best] for best in rows.argmax(1)]
        turns = (row for row in plain_rows(dialogues) if row["label"] is not None)
        write_jsonl(out / file, _prediction_rows(turns, predicted, rows.tolist(), labels))
        metrics[split] = {
            **scores(gold, predicted),
            "utterances": len(gold),
            "per_class": per_class(gold, predicted, labels),
            "majority": {"label": majority, **scores(gold, [majority] * len(gold))},
        }
    metrics["saw_later_turns"] = {
        "history": manifest.prompt.later_turns > 0,
        "profiles": manifest.knowledge.enabled and manifest.knowledge.profiles,
    }
    write_json(out / "metrics.json", metrics)


def _prediction_rows(
    turns: Iterator[dict[str, Any]],
    predicted: list[str],
    rows: list[list[float]],
    labels: tuple[str, ...],
) -> Iterator[dict[str, Any]]:
    for turn, label, row in zip(turns, predicted, rows, strict=True):
        probabilities = dict(zip(labels, row, strict=True))
        yield turn | {"label": label, "gold": turn["label"], "probabilities": probabilities}
