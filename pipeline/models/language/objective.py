"""What each step asks of the model: answers to prompts, each with a weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import itemgetter

import numpy as np

from ...core.stage import StageInputs
from ...llm.likelihood import Completion
from ...llm.tree import Tokens, shared_length
from ...prompting.stage import load_answers, load_prompts
from ...training.plan import TrainingPlan
from ...training.settings import TrainSettings
from ...training.steps import Step, plan_steps


@dataclass(frozen=True)
class Objective:
    prompts: Sequence[Tokens]
    answers: Sequence[Sequence[int]]
    plan: TrainingPlan
    whole_prompt: bool  # put the loss on prompt tokens too, as PRC-Emo's released code does
    # InstructERC's other tasks: a second prompt for each utterance, and steps that come first.
    impact_prompts: Sequence[Tokens] = ()
    impact_weight: float = 0
    speaker_steps: Sequence[Sequence[Completion]] = ()

    def terms(self, step: int) -> tuple[list[Completion], list[float]]:
        """The step's loss is minus the weighted sum of these completions' log-likelihoods.

        That is HCL's Equation 3, averaged over utterances, or over tokens if all are scored.
        Emotion impact prediction adds `impact_weight` times the same for its own prompts.
        """
        if step < len(self.speaker_steps):
            named = list(self.speaker_steps[step])
            return named, [1 / len(named)] * len(named)
        examples, targets = self.plan.steps[step].examples, list(self.plan.weighted_targets(step))
        tasks = [(self.prompts, 1.0, self.whole_prompt)]
        if self.impact_weight:
            tasks.insert(0, (self.impact_prompts, self.impact_weight, False))
        terms: list[tuple[int, Completion, float]] = []
        for prompts, task_weight, whole_prompt in tasks:
            found, total = [], 0.0
            for place, (target, weight) in enumerate(targets):
                for label in target.nonzero()[0].tolist():
                    completion = Completion.of(prompts[examples[place]], self.answers[label])
                    if whole_prompt:
                        completion = Completion(completion.tokens, len(completion.inputs))
                    found.append((place, completion, task_weight * target[label] * weight))
                    total += target[label] * (completion.scored if whole_prompt else 1)
            terms += [(place, completion, weight / total) for place, completion, weight in found]
        terms.sort(key=itemgetter(0))  # a turn's prompts share a history, and so should a pass
        return [completion for _, completion, _ in terms], [float(weight) for *_, weight in terms]

    @property
    def longest(self) -> int:
        named = (completion.tokens for step in self.speaker_steps for completion in step)
        return max(map(len, [*self.prompts, *self.impact_prompts, *named]))

    def scored_share(self) -> float:
        """A bound on the share of a pass's tokens that need logits, which are large."""
        if self.whole_prompt:
            return 1
        ordered = sorted([*self.prompts, *self.impact_prompts], key=np.ndarray.tobytes)
        own = sum(len(b) - shared_length(a, b) for a, b in pairwise(ordered)) / len(ordered)
        # Labels branch only under soft targets, but then a turn has logits for each of them.
        branches = 1 + sum(len(answer) - 1 for answer in self.answers)
        return min(2 * branches / (own + branches), 1)


def load_objective(
    run: StageInputs, settings: TrainSettings, plan: TrainingPlan, seed: int
) -> Objective:
    first = _speaker_steps(run, settings, seed) if settings.speaker_epochs else []
    # They count as the start of epoch 1, in which they show no label and so no example.
    plan = replace(
        plan,
        steps=[*(Step(1, []) for _ in first), *plan.steps],
        targets=[*(plan.targets[0] for _ in first), *plan.targets],
    )
    return Objective(
        load_prompts(run, "train"),
        load_answers(run).trained,
        plan,
        whole_prompt=settings.loss == "all",
        impact_prompts=load_prompts(run, "tasks/impact") if settings.impact_weight else (),
        impact_weight=settings.impact_weight,
        speaker_steps=first,
    )


def _speaker_steps(run: StageInputs, settings: TrainSettings, seed: int) -> list[list[Completion]]:
    """Single utterances in random order, since these prompts share no history."""
    prompts, names = (load_prompts(run, f"tasks/{name}") for name in ("speaker", "speaker_answers"))
    named = [Completion.of(p, name.tolist()) for p, name in zip(prompts, names, strict=True)]
    epochs = [range(len(named))] * settings.speaker_epochs
    steps = plan_steps(epochs, [1] * len(named), settings.utterances_per_step, seed)
    return [[named[example] for example in step.examples] for step in steps]
