"""The training plan of any model: the utterances of each step, and the target for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor

from ..core.stage import StageInputs
from ..curriculum.schedule import plan_epochs, step_targets
from ..curriculum.settings import CurriculumSettings
from ..curriculum.soft_targets import Matrix
from ..curriculum.stage import load_curriculum
from ..curriculum.wheel import Wheel
from ..data.dialogue import gold_labels, load_examples, load_labels
from .monitor import require_finite
from .settings import TrainSettings
from .steps import Step, plan_steps

FEWEST_STEPS = 20  # an epoch


@dataclass(frozen=True)
class TeacherTargets:
    """For each example, a teacher's probabilities and the gold label's share beside them."""

    probabilities: Matrix
    gold_shares: Matrix

    def mixed(self, example: int, target: Matrix) -> Matrix:
        share = self.gold_shares[example]
        mixture: Matrix = share * target + (1 - share) * self.probabilities[example]
        return mixture


@dataclass(frozen=True)
class TrainingPlan:
    gold: Sequence[int]
    steps: Sequence[Step]
    targets: Sequence[Matrix]  # for each step: row g is the target when the gold label is g
    label_weights: Sequence[float]
    teacher: TeacherTargets | None = None

    def weighted_targets(self, step: int) -> Iterator[tuple[Matrix, float]]:
        """For each example of the step, a distribution over the labels and its weight."""
        for example in self.steps[step].examples:
            gold = self.gold[example]
            target = self.targets[step][gold]
            if self.teacher:
                target = self.teacher.mixed(example, target)
            yield target, self.label_weights[gold]

    def loss(self, step: int, log_probabilities: Tensor) -> Tensor:
        """HCL's Equation 3, given a row of log-probabilities for each example of the step."""
        weights = np.array([weight * target for target, weight in self.weighted_targets(step)])
        terms = torch.from_numpy(weights).to(log_probabilities) * log_probabilities
        return require_finite(-terms.sum(1).mean(), step)


def small_enough_steps(settings: TrainSettings, examples: int) -> TrainSettings:
    """A head that starts from nothing needs many steps, so a small dataset gets small ones."""
    size = max(min(settings.utterances_per_step, examples // FEWEST_STEPS), 1)
    return settings.model_copy(update={"utterances_per_step": size})


def load_plan(
    run: StageInputs,
    settings: TrainSettings,
    curriculum: CurriculumSettings,
    seed: int,
    mixed: int = 1,
) -> TrainingPlan:
    labels, dialogues = load_labels(run), load_examples(run, "train")
    buckets = [bucket for _, bucket in load_curriculum(run)]
    epochs = plan_epochs(curriculum, settings.epochs)
    steps = plan_steps(
        [[d for d, bucket in enumerate(buckets) if bucket <= epoch.buckets] for epoch in epochs],
        [len(dialogue.targets) for dialogue in dialogues],
        settings.utterances_per_step,
        seed,
        mixed,
        curriculum.equal_steps,
    )
    wheel = Wheel(labels, curriculum.wheel)
    gold = [labels.index(label) for label in gold_labels(dialogues)]
    targets = run / "teacher/targets.safetensors"
    return TrainingPlan(
        gold=gold,
        steps=steps,
        targets=list(step_targets((epochs[step.epoch - 1] for step in steps), wheel, curriculum)),
        label_weights=label_weights(gold, settings.balance),
        teacher=TeacherTargets(**load_file(targets)) if targets.exists() else None,
    )


def label_weights(gold: Sequence[int], balance: float) -> list[float]:
    """count ** -balance for each label, scaled so that the mean utterance weighs 1.

    The likeliest label is too often the commonest one for a good F1. Weighting the loss puts the
    correction in the adapter itself, so `generate` agrees with our scoring.
    """
    weights = np.bincount(gold).clip(min=1) ** -float(balance)
    scaled: list[float] = (weights / weights[list(gold)].mean()).tolist()
    return scaled
