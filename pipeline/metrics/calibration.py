"""Temperature scaling (Guo et al., 2017), and how far confidence is from accuracy."""

from collections.abc import Sequence

import numpy as np

from ..data.dialogue import LabelSet
from .scores import Array

BINS = 15


def fit_temperature(scores: Array, gold: Sequence[str], labels: LabelSet) -> float:
    """The temperature under which the gold labels are likeliest.

    A standard normal prior on its logarithm keeps a small dev set, all of it right, from driving
    it to zero. Against a few hundred utterances the prior is nothing.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    rows = [row for row, label in enumerate(gold) if label in labels]
    columns = [labels.index(gold[row]) for row in rows]

    def cost(logarithm: float) -> float:
        likelihoods = log_softmax(scores / np.exp(logarithm), axis=1)[rows, columns]
        return float(logarithm**2 / 2 - likelihoods.sum())

    return float(np.exp(minimize_scalar(cost, bounds=(-3, 3), method="bounded").x))


def calibration_error(probabilities: Array, gold: Sequence[str], labels: LabelSet) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    confidence = probabilities.max(1)
    right = np.array(labels)[probabilities.argmax(1)] == np.array(gold)
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(gold))
