"""What each step asks of the model: answers to prompts, each with a weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..curriculum.soft_targets import Matrix
from ..model.likelihood import Completion
from ..model.tree import Tokens, shared_length
from .steps import Step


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
class Objective:
    prompts: Sequence[Tokens]
    gold: Sequence[int]
    answers: Sequence[Sequence[int]]
    steps: Sequence[Step]
    targets: Sequence[Matrix]  # for each step: row g is the target when the gold label is g
    label_weights: Sequence[float]
    whole_prompt: bool  # put the loss on prompt tokens too, as PRC-Emo's released code does
    teaching: Teaching | None = None

    def terms(self, step: int) -> tuple[list[Completion], list[float]]:
        """The step's loss is minus the weighted sum of these completions' log-likelihoods.

        That is HCL's Equation 3, averaged over utterances, or over tokens if all are scored.
        """
        completions, weights, total = [], [], 0.0
        for example in self.steps[step].examples:
            gold = self.gold[example]
            target = self.targets[step][gold]
            if self.teaching:
                target = self.teaching.mixed(example, target)
            for label in target.nonzero()[0]:
                completion = Completion.of(self.prompts[example], self.answers[label])
                if self.whole_prompt:
                    completion = Completion(completion.tokens, len(completion.inputs))
                completions.append(completion)
                weights.append(target[label] * self.label_weights[gold])
                total += target[label] * (completion.scored if self.whole_prompt else 1)
        return completions, [float(weight / total) for weight in weights]

    def scored_share(self) -> float:
        """A bound on the share of a pass's tokens that need logits, which are large."""
        if self.whole_prompt:
            return 1
        ordered = sorted(self.prompts, key=np.ndarray.tobytes)
        own = sum(len(b) - shared_length(a, b) for a, b in pairwise(ordered)) / len(ordered)
        # Labels branch only under soft targets, but then a turn has logits for each of them.
        branches = 1 + sum(len(answer) - 1 for answer in self.answers)
        return min(2 * branches / (own + branches), 1)


def label_weights(gold: Sequence[int], balance: float) -> list[float]:
    """count ** -balance for each label, scaled so that the mean utterance weighs 1.

    The likeliest label is too often the commonest one for a good F1. Weighting the loss puts the
    correction in the adapter itself, so `generate` agrees with our scoring.
    """
    weights = np.bincount(gold).clip(min=1) ** -float(balance)
    scaled: list[float] = (weights / weights[list(gold)].mean()).tolist()
    return scaled
