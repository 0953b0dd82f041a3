"""Buckets from easy to hard, and the baby steps through them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil

import numpy as np

from .settings import CurriculumSettings
from .soft_targets import Matrix, decayed, initial_targets
from .wheel import Wheel


@dataclass(frozen=True)
class Epoch:
    buckets: int  # it trains on buckets 1 to this one
    soft: bool = False


def assign_buckets(difficulties: Sequence[float], sizes: Sequence[int], count: int) -> list[int]:
    """Each dialogue's bucket, from 1. Buckets hold about equal numbers of utterances."""
    buckets = [0] * len(sizes)
    total, seen, bucket = sum(sizes), 0, 0
    for index in sorted(range(len(sizes)), key=difficulties.__getitem__):
        # One very long dialogue must not leave the next bucket empty.
        buckets[index] = bucket = min(seen * count // total + 1, bucket + 1)
        seen += sizes[index]
    return buckets


def plan_epochs(settings: CurriculumSettings, epochs: int) -> list[Epoch]:
    if not settings.enabled:
        return [Epoch(settings.buckets)] * epochs
    soft = Epoch(settings.buckets, soft=True)
    if settings.schedule == "uc":
        return [soft] * epochs
    if settings.schedule in ("cc", "nested"):
        return _baby_steps(settings, epochs, soft=settings.schedule == "nested")
    # One after the other: the soft targets get the epochs that the baby steps leave, or one.
    count = max(epochs - settings.buckets * settings.epochs_per_bucket, 1)
    steps = _baby_steps(settings, epochs - count, soft=False)
    return steps + [soft] * count if settings.schedule == "ccf" else [soft] * count + steps


def _baby_steps(settings: CurriculumSettings, epochs: int, soft: bool) -> list[Epoch]:
    """With too few epochs the steps grow, so that every bucket is trained on."""
    total = settings.buckets
    return [
        Epoch(min(max(ceil(e / settings.epochs_per_bucket), ceil(e * total / epochs)), total), soft)
        for e in range(1, epochs + 1)
    ]


def step_targets(
    epochs: Iterable[Epoch], wheel: Wheel, settings: CurriculumSettings
) -> Iterator[Matrix]:
    """The target matrix of each step, given each step's epoch.

    Soft targets start afresh whenever a bucket is merged, and decay every `decay_steps` steps.
    """
    for epoch, steps in groupby(epochs):
        targets = initial_targets(wheel) if epoch.soft else np.eye(len(wheel.labels))
        for count, _ in enumerate(steps, 1):
            yield targets
            if count % settings.decay_steps == 0:
                targets = decayed(targets, settings.decay)
