"""An LLM favours some labels whatever the text. Find each label's bias, to take from its score."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...llm.log_probs import LogProbs, probabilities

SWEEPS = 20
MOST_KEPT = 0.5
FEWEST = 50  # turns. The mean of fewer says more about them than about the LLM


def is_graded(scores: LogProbs) -> bool:
    """False if a server gave its labels with no probabilities."""
    return len(np.unique(scores)) > 2


def mean_bias(scores: LogProbs) -> LogProbs:
    """Batch calibration (Zhou et al., 2023): each label's mean score over unlabelled turns."""
    mean = scores.mean(0)
    centred: LogProbs = mean - mean.mean()
    return centred


def share_to_keep(scores: LogProbs, bias: LogProbs, neutral: int) -> dict[int, float]:
    """Taking the means away evens the labels out, but much of any conversation is neutral.

    So the correction leaves neutral the share that the LLM gave it, up to a limit.
    """
    before, after = (float(np.mean((scores - b).argmax(1) == neutral)) for b in (0, bias))
    kept = min(before, MOST_KEPT)
    return {neutral: kept} if after < kept else {}


def matching_shares(scores: LogProbs, bias: LogProbs, shares: Mapping[int, float]) -> LogProbs:
    """Move the bias of these labels until each wins its share of the turns."""
    bias = bias.copy()
    for _ in range(SWEEPS):
        for label, share in shares.items():
            rival = np.delete(scores - bias, label, 1).max(1)
            bias[label] = np.quantile(scores[:, label] - rival, 1 - share)
    return bias


def calibrated(scores: LogProbs, gold: Sequence[int], bias: LogProbs) -> tuple[LogProbs, float]:
    """The bias and temperature under which the gold labels are likeliest.

    Standard normal priors around `bias` and a temperature of 1 keep a few labels from moving far.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    def cost(values: LogProbs) -> float:
        likelihoods = log_softmax((scores - bias) / np.exp(values[0]) - values[1:], axis=1)
        return float(values @ values / 2 - likelihoods[np.arange(len(gold)), gold].sum())

    best = minimize(cost, np.zeros(1 + len(bias)), method="L-BFGS-B").x
    temperature = float(np.exp(best[0]))
    return bias + best[1:] * temperature, temperature


def misfit(scores: LogProbs, gold: Sequence[int]) -> float:
    """The mean negative log-likelihood of the gold labels, once the scores are calibrated."""
    bias, temperature = calibrated(scores, gold, mean_bias(scores))
    return -float(
        np.log(probabilities(scores - bias, temperature)[np.arange(len(gold)), gold]).mean()
    )
