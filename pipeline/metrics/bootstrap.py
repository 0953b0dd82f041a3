"""Intervals by resampling whole dialogues, since the turns of one are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import UserError
from .predictions import Prediction, gold_and_predicted
from .scores import METRIC_NAMES, Array, Counts

RESAMPLES = 5000
AT_ONCE = 100

Run = Sequence[Prediction]


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% percentile interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Array) -> "Estimate":
        """The first sample is the data as it is, and the others are resamples."""
        low, high = np.percentile(samples[1:], [2.5, 97.5])
        return cls(float(samples[0]), float(low), float(high))

    def text(self, sign: str = "") -> str:
        value, low, high = (f"{100 * x:{sign}.2f}" for x in (self.value, self.low, self.high))
        return f"{value} [{low}, {high}]"


def resampled(run: Run) -> dict[str, Array]:
    """Each metric on the run as it is, then on each resample. Equal dialogues get equal draws."""
    ids, groups = np.unique([row.dialogue_id for row in run], return_inverse=True)
    counts, size = Counts.of(*gold_and_predicted(run), groups), len(ids)
    generator = np.random.default_rng(0)
    parts = [counts.weighted(np.ones((1, size))).scores()]
    for _ in range(RESAMPLES // AT_ONCE):
        weights = generator.multinomial(size, np.full(size, 1 / size), AT_ONCE)
        parts.append(counts.weighted(weights).scores())
    return {metric: np.concatenate([part[metric] for part in parts]) for metric in METRIC_NAMES}


def mean_over_seeds(runs: Sequence[Run], metric: str, stream: int = 0) -> Array:
    """Samples of the runs' mean score, in which the runs are resampled as well."""
    samples = np.stack([resampled(run)[metric] for run in runs])
    picks = np.random.default_rng([1, stream]).integers(len(runs), size=samples.shape)
    picks[:, 0] = np.arange(len(runs))
    mean: Array = np.take_along_axis(samples, picks, axis=0).mean(0)
    return mean


def difference(first: Sequence[Run], second: Sequence[Run], metric: str) -> Array:
    """Samples of second minus first, both scored on the same resampled dialogues."""
    turns = [
        sorted((r.dialogue_id, r.turn, r.text, r.gold) for r in run) for run in (*first, *second)
    ]
    if any(other != turns[0] for other in turns):
        raise UserError("These runs were scored on different utterances or gold labels.")
    samples: Array = mean_over_seeds(second, metric, stream=1) - mean_over_seeds(first, metric)
    return samples
