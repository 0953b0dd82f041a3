"""HCL's utterance-level curriculum: targets shared among similar labels, which then sharpen."""

import numpy as np
from numpy.typing import NDArray

from .wheel import Wheel

Matrix = NDArray[np.float64]

# The decay only tends to one-hot. Below this share for other labels, it has arrived.
NEGLIGIBLE = 1e-4


def initial_targets(wheel: Wheel) -> Matrix:
    """Algorithm 1: the similarity matrix with its rows normalised. Row i is label i's target."""
    similarity = np.array(
        [[wheel.similarity(a, b) or 0 for b in wheel.labels] for a in wheel.labels]
    )
    targets: Matrix = similarity / similarity.sum(1, keepdims=True)
    return targets


def decayed(targets: Matrix, epsilon: float) -> Matrix:
    """Algorithm 1's update. With S a row's sum off the diagonal, the diagonal becomes
    1 / (1 + epsilon * S) and each other entry epsilon * m / (1 + epsilon * S).
    """
    identity = np.eye(len(targets))
    others = epsilon * targets * (1 - identity)
    if others.sum(1).max() < NEGLIGIBLE:
        return identity
    updated: Matrix = (identity + others) / (1 + others.sum(1, keepdims=True))
    return updated
