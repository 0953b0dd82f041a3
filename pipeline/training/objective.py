"""What each step asks of the model: answers to prompts, each with a weight."""

from collections.abc import Sequence
from dataclasses import dataclass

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
    whole_prompt: bool  # put the loss on prompt tokens too, as PRC-Emo's released code does

    def terms(self, step: int) -> tuple[list[Completion], list[float]]:
        """The step's loss is minus the weighted sum of these completions' log-likelihoods.

        That is HCL's Equation 3, averaged over utterances, or over tokens if all are scored.
        """
        completions, shares = [], []
        for example in self.steps[step].examples:
            target = self.targets[step][self.gold[example]]
            for label in target.nonzero()[0]:
                completion = Completion.of(self.prompts[example], self.answers[label])
                if self.whole_prompt:
                    completion = Completion(completion.tokens, len(completion.inputs))
                completions.append(completion)
                shares.append(float(target[label]))
        sizes = [completion.scored if self.whole_prompt else 1 for completion in completions]
        total = sum(share * size for share, size in zip(shares, sizes, strict=True))
        return completions, [share / total for share in shares]
