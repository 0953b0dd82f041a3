"""What each step asks of the model: answers to prompts, each with a weight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..curriculum.soft_targets import Matrix
from ..model.likelihood import Completion
from ..model.tree import Tokens
from .steps import Step


@dataclass(frozen=True)
class Objective:
    prompts: Sequence[Tokens]
    gold: Sequence[int]
    answers: Sequence[Sequence[int]]
    steps: Sequence[Step]
    targets: Sequence[Matrix]  # for each step: row g is the target when the gold label is g
    label_weights: Sequence[float]
    whole_prompt: bool  # put the loss on prompt tokens too, as PRC-Emo's released code does

    def terms(self, step: int) -> tuple[list[Completion], list[float]]:
        """The step's loss is minus the weighted sum of these completions' log-likelihoods.

        That is HCL's Equation 3, averaged over utterances, or over tokens if all are scored.
        """
        completions, weights, total = [], [], 0.0
        for example in self.steps[step].examples:
            gold = self.gold[example]
            target = self.targets[step][gold]
            for label in target.nonzero()[0]:
                completion = Completion.of(self.prompts[example], self.answers[label])
                if self.whole_prompt:
                    completion = Completion(completion.tokens, len(completion.inputs))
                completions.append(completion)
                weights.append(target[label] * self.label_weights[gold])
                total += target[label] * (completion.scored if self.whole_prompt else 1)
        return completions, [float(weight / total) for weight in weights]


def label_weights(gold: Sequence[int], balance: float) -> list[float]:
    """count ** -balance for each label, scaled so that the mean utterance weighs 1.

    The likeliest label is too often the commonest one for a good F1. Weighting the loss puts the
    correction in the adapter itself, so `generate` agrees with our scoring.
    """
    weights = np.bincount(gold).clip(min=1) ** -float(balance)
    scaled: list[float] = (weights / weights[list(gold)].mean()).tolist()
    return scaled
