"""What each step asks of the model: answers to prompts, each with a weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...llm.likelihood import Completion
from ...llm.tree import Tokens, shared_length
from ...training.plan import TrainingPlan


@dataclass(frozen=True)
class Objective:
    prompts: Sequence[Tokens]
    answers: Sequence[Sequence[int]]
    plan: TrainingPlan
    whole_prompt: bool  # put the loss on prompt tokens too, as PRC-Emo's released code does

    def terms(self, step: int) -> tuple[list[Completion], list[float]]:
        """The step's loss is minus the weighted sum of these completions' log-likelihoods.

        That is HCL's Equation 3, averaged over utterances, or over tokens if all are scored.
        """
        completions, weights, total = [], [], 0.0
        examples = self.plan.steps[step].examples
        for example, (target, weight) in zip(
            examples, self.plan.weighted_targets(step), strict=True
        ):
            for label in target.nonzero()[0].tolist():
                completion = Completion.of(self.prompts[example], self.answers[label])
                if self.whole_prompt:
                    completion = Completion(completion.tokens, len(completion.inputs))
                completions.append(completion)
                weights.append(target[label] * weight)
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
