"""Scores from counts, so that one formula serves a split and thousands of resamples of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from ..core.errors import UserError
from ..data.emotions import NEUTRAL

Array = NDArray[Any]
NO_ANSWER = "(no answer)"  # from another system. It is wrong, but it is no class


class Metrics(BaseModel, frozen=True):
    """Every metric, as a fraction. `Counts.scores` has their formulas."""

    weighted_f1: float = Field(title="Weighted F1")
    accuracy: float = Field(title="Accuracy")
    macro_f1: float = Field(title="Macro F1")
    micro_f1_without_neutral: float = Field(title="Micro-F1 without neutral")

    def __getitem__(self, metric: str) -> float:
        return float(getattr(self, metric))


class LabelMetrics(BaseModel, frozen=True):
    precision: float = 0.0
    recall: float = 0.0
    f1: float = 0.0
    support: int = 0


METRIC_NAMES = {name: str(field.title) for name, field in Metrics.model_fields.items()}


def check_metric(metric: str, labels: Sequence[str]) -> None:
    if metric == "micro_f1_without_neutral" and not set(labels) & set(NEUTRAL):
        raise UserError(f"The metric {metric} needs a label called neutral: see data.label_map.")


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom == 0, 1, bottom))


@dataclass(frozen=True)
class Counts:
    """How often each label was right, gold and predicted. Labels are the last axis."""

    labels: Sequence[str]
    right: Array
    gold: Array
    predicted: Array

    @classmethod
    def of(cls, gold: Sequence[str], predicted: Sequence[str], groups: Array) -> "Counts":
        """A row of counts for each group, numbered from 0, that `groups` puts utterances in."""
        labels, codes = np.unique([*gold, *predicted], return_inverse=True)
        true, guessed = codes.reshape(2, -1)
        counts = np.zeros((3, groups.max() + 1, len(labels)))
        np.add.at(counts[0], (groups, true), true == guessed)
        np.add.at(counts[1], (groups, true), 1)
        np.add.at(counts[2], (groups, guessed), 1)
        return cls(labels.tolist(), *counts)

    def weighted(self, weights: Array) -> "Counts":
        """Add the groups up, each as many times as its weight says."""
        return Counts(self.labels, *(weights @ c for c in (self.right, self.gold, self.predicted)))

    @property
    def f1(self) -> Array:
        return _ratio(2 * self.right, self.gold + self.predicted)

    def scores(self) -> dict[str, Array]:
        mentions, total = self.gold + self.predicted, self.gold.sum(-1)
        classes = np.array([label != NO_ANSWER for label in self.labels], int)
        emotions = np.array([label not in NEUTRAL for label in self.labels]) * classes
        return {
            "weighted_f1": _ratio((self.f1 * self.gold).sum(-1), total),
            "accuracy": _ratio(self.right.sum(-1), total),
            "macro_f1": _ratio(self.f1.sum(-1), (mentions > 0) @ classes),
            "micro_f1_without_neutral": _ratio(2 * self.right @ emotions, mentions @ emotions),
        }


def _totals(gold: Sequence[str], predicted: Sequence[str]) -> Counts:
    return Counts.of(gold, predicted, np.zeros(len(gold), int)).weighted(np.ones(1))


def compute_metrics(
    gold: Sequence[str], predicted: Sequence[str], counts: Sequence[int] | None = None
) -> Metrics:
    """`counts` says how often each pair occurs, if not once."""
    totals = (
        Counts.of(gold, predicted, np.arange(len(gold))).weighted(np.array(counts))
        if counts
        else _totals(gold, predicted)
    )
    return Metrics(**{name: float(value) for name, value in totals.scores().items()})


def per_class(
    gold: Sequence[str], predicted: Sequence[str], labels: Sequence[str]
) -> dict[str, LabelMetrics]:
    """Figures for the model's labels, and for any gold label that the model does not have."""
    counts = _totals(gold, predicted)
    precision, recall = _ratio(counts.right, counts.predicted), _ratio(counts.right, counts.gold)
    return dict.fromkeys(labels, LabelMetrics()) | {
        label: LabelMetrics(precision=p, recall=r, f1=f, support=int(n))
        for label, p, r, f, n in zip(
            counts.labels, precision, recall, counts.f1, counts.gold, strict=True
        )
    }
