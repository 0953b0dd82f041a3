"""What any model is taught: the utterances of each step, and the target for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from ..curriculum.schedule import plan_epochs, step_targets
from ..curriculum.settings import CurriculumSettings
from ..curriculum.soft_targets import Matrix
from ..curriculum.stage import load_curriculum
from ..curriculum.wheel import Wheel
from ..data.dialogue import gold_labels, load_labels, load_taught
from .settings import TrainSettings
from .steps import Step, plan_steps


@dataclass(frozen=True)
class Teaching:
    """For each example, a teacher's probabilities and the gold label's share beside them."""

    probabilities: Matrix
    gold_shares: Matrix

    def mixed(self, example: int, target: Matrix) -> Matrix:
        share = self.gold_shares[example]
        mixture: Matrix = share * target + (1 - share) * self.probabilities[example]
        return mixture


@dataclass(frozen=True)
class Syllabus:
    gold: Sequence[int]
    steps: Sequence[Step]
    targets: Sequence[Matrix]  # for each step: row g is the target when the gold label is g
    label_weights: Sequence[float]
    teaching: Teaching | None = None

    def aims(self, step: int) -> Iterator[tuple[Matrix, float]]:
        """For each example of the step, a distribution over the labels and its weight."""
        for example in self.steps[step].examples:
            gold = self.gold[example]
            target = self.targets[step][gold]
            if self.teaching:
                target = self.teaching.mixed(example, target)
            yield target, self.label_weights[gold]


def load_syllabus(
    run: Path, settings: TrainSettings, curriculum: CurriculumSettings, seed: int
) -> Syllabus:
    labels, dialogues = load_labels(run), load_taught(run, "train")
    buckets = [bucket for _, bucket in load_curriculum(run)]
    epochs = plan_epochs(curriculum, settings.epochs)
    steps = plan_steps(
        [[d for d, bucket in enumerate(buckets) if bucket <= epoch.buckets] for epoch in epochs],
        [len(dialogue.targets) for dialogue in dialogues],
        settings.utterances_per_step,
        seed,
    )
    wheel = Wheel(labels, curriculum.wheel)
    gold = [labels.index(label) for label in gold_labels(dialogues)]
    taught = run / "teacher" / "targets.safetensors"
    return Syllabus(
        gold=gold,
        steps=steps,
        targets=list(step_targets((epochs[step.epoch - 1] for step in steps), wheel, curriculum)),
        label_weights=label_weights(gold, settings.balance),
        teaching=Teaching(**load_file(taught)) if taught.exists() else None,
    )


def label_weights(gold: Sequence[int], balance: float) -> list[float]:
    """count ** -balance for each label, scaled so that the mean utterance weighs 1.

    The likeliest label is too often the commonest one for a good F1. Weighting the loss puts the
    correction in the adapter itself, so `generate` agrees with our scoring.
    """
    weights = np.bincount(gold).clip(min=1) ** -float(balance)
    scaled: list[float] = (weights / weights[list(gold)].mean()).tolist()
    return scaled
