"""What any model's scoring gives: a log-probability for each utterance and label."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError

# Utterances that are scored at a time. Each label makes a copy of a language model's prompt.
GROUP = 1024

LogProbs = NDArray[np.float64]
Advance = Callable[[float], object]  # told how many more utterances are done


def probabilities(scores: LogProbs, temperature: float = 1) -> LogProbs:
    # The shift comes before the division, where it rounds less.
    powers = np.exp((scores - scores.max(1, keepdims=True)) / temperature)
    shares: LogProbs = powers / powers.sum(1, keepdims=True)
    return shares


def finite(scores: LogProbs) -> LogProbs:
    if not np.isfinite(scores).all():
        raise UserError(
            "The model's scores are not finite: its weights have diverged. "
            "Train again with a lower train.learning_rate."
        )
    return scores
