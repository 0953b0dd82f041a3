"""`prc-emo threshold`: the probability above which one label is right as often as a user needs."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, did_you_mean
from ..metrics.predictions import FILES, Prediction, load_predictions
from ..metrics.scores import Array

FEWEST = 10  # turns above a threshold. The precision of fewer is mostly chance
FOLDS = 5


def lowest_threshold(shares: Array, right: Array, precision: float) -> float:
    """The lowest that reaches this precision, and so finds most. Infinite if none does."""
    order = np.argsort(-shares, kind="stable")
    ranked, counts = shares[order], np.arange(1, len(shares) + 1)
    is_last_of_ties = np.append(ranked[1:] < ranked[:-1], True)
    reached = (right[order].cumsum() >= precision * counts) & (counts >= FEWEST) & is_last_of_ties
    if not reached.any():
        return np.inf
    # Halfway to the next turn, so that rounding moves no turn across it.
    last = np.flatnonzero(reached)[-1]
    return float(ranked[last : last + 2].mean())


def threshold(folder: Path, label: str, precision: float) -> str:
    """It is never judged on the turns that it was chosen on."""
    if not (folder / FILES["test"]).is_file():
        raise UserError(f"{folder} holds no scores. Name a run, or what `prc-emo score` wrote.")
    test, label = load_predictions(folder, "test"), label.strip().lower()
    if not (labels := list(test[0].probabilities)):
        raise UserError(f"The predictions in {folder} have no probabilities.")
    if label not in labels:
        raise UserError(
            f'"{label}" is not one of {", ".join(labels)}.{did_you_mean(label, labels)}'
        )
    has_dev = (folder / FILES["dev"]).is_file()
    chosen_on = _columns(load_predictions(folder, "dev") if has_dev else test, label)
    if np.isinf(found := lowest_threshold(*chosen_on, precision)):
        raise UserError(
            f"No threshold gives {label} a precision of {precision:.0%} on {FEWEST} turns or more"
            f"{' of dev' * has_dev}. Ask for less, or label more turns."
        )
    shares, right = _columns(test, label)
    flagged = shares >= found if has_dev else _cross_fitted(test, shares, right, precision)
    how = (
        "chosen on dev. On test"
        if has_dev
        else "chosen on all turns. On dialogues held out in turn"
    )
    lines = [f"The threshold is {found:.6g}, {how}:", *_outcome(flagged, right, label, precision)]
    settings = shlex.join([f"threshold.label={label}", f"threshold.probability={found:.6g}"])
    return "\n".join([*lines, f"To use it, give predict, serve or score: {settings}"])


def _columns(rows: Sequence[Prediction], label: str) -> tuple[Array, Array]:
    shares = np.array([row.probabilities[label] for row in rows])
    return shares, np.array([row.gold == label for row in rows])


def _cross_fitted(
    rows: Sequence[Prediction], shares: Array, right: Array, precision: float
) -> NDArray[np.bool_]:
    """Each turn against a threshold that was chosen on other dialogues."""
    folds = np.unique([row.dialogue_id for row in rows], return_inverse=True)[1] % FOLDS
    others = [folds != fold for fold in range(FOLDS)]
    found = [
        lowest_threshold(shares[o], right[o], precision) if o.any() else np.inf for o in others
    ]
    flagged: NDArray[np.bool_] = shares >= np.array(found)[folds]
    return flagged


def _outcome(flagged: Array, right: Array, label: str, wanted: float) -> list[str]:
    from scipy.stats import binomtest

    count, hits = int(flagged.sum()), int((flagged & right).sum())
    if not count:
        return ["  no turn reaches it."]
    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    short = f"  At {hits / count:.1%}, precision is below the {wanted:.0%} that you asked for."
    return [
        f"  precision {hits / count:.0%}: {hits} of the {count} turns above it are {label} "
        f"(95% interval {low:.0%} to {high:.0%}, taking turns as independent)",
        f"  recall {hits / max(right.sum(), 1):.0%}: it finds {hits} of {right.sum()}",
    ] + [short] * (hits < wanted * count)
