"""The same utterances as three kinds of five-part prompt, with knowledge of the paper's lengths."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prc_emo.data.dialogue import Dialogue, LabelSet, Passage, gold_labels
from prc_emo.knowledge.notes import Notes
from prc_emo.llm.chat import ChatEncoder
from prc_emo.llm.likelihood import Completion, passes
from prc_emo.llm.memory import LARGEST_PASS
from prc_emo.llm.tree import Tokens
from prc_emo.prompting.answers import Answers
from prc_emo.prompting.builder import PromptBuilder
from prc_emo.prompting.settings import PromptSettings
from prc_emo.recipes.files import load_recipe
from prc_emo.retrieval.entries import Demonstration
from prc_emo.training.steps import plan_steps

PROMPTS = {
    "reference": PromptSettings(
        order="paper", window=5, stride=1, later_turns=5, templates=Path(__file__).parent
    ),
    "paper": PromptSettings(order="paper", window=5, stride=1),
    "default": PromptSettings(),
}
SETTINGS = load_recipe("meld").train  # the GPU recipe's
INTERPRETATION_WORDS = (20, 50)
PROFILE_WORDS = 100
# Speed depends on the length of knowledge, not on its sense, so these words are drawn at random.
FILLER = """The speaker sounds open and direct, and the short reply shows that the news has come as
a shock. Underneath, they may feel unsure of where they stand with the other person, and they seem
to want some sign that their effort has been noticed. They tend to use humor to ease the tension,
but their questions suggest a real concern for the people around them and a wish to stay in control.
"""


@dataclass(frozen=True)
class Workload:
    prompts: dict[str, list[Tokens]]  # by kind, one for each utterance
    gold: list[int]
    answers: Answers
    steps: list[list[int]]  # an epoch, as the train stage would cut it
    dialogues: list[range]  # shuffled

    @classmethod
    def of(cls, dialogues: Sequence[Dialogue], labels: LabelSet, tokenizer: Any) -> "Workload":
        chance, encoder = random.Random(0), ChatEncoder(tokenizer)
        bank = [Demonstration(t.text, t.label) for d in dialogues for t in d.turns if t.label]
        builders = {kind: PromptBuilder(how, labels, encoder) for kind, how in PROMPTS.items()}

        def prose(words: int) -> str:
            return " ".join(chance.choices(FILLER.split(), k=words))

        def reading() -> str:
            return prose(chance.randint(*INTERPRETATION_WORDS))

        prompts: dict[str, list[Tokens]] = {kind: [] for kind in PROMPTS}
        places = []
        for dialogue in dialogues:
            targets, start = dialogue.targets, len(prompts["default"])
            notes = Notes(
                speakers={
                    name: {"profile": {"profile": prose(PROFILE_WORDS)}}
                    for name in dialogue.speakers
                },
                turns={
                    turn: {"interpretation": {"explicit": reading(), "implicit": reading()}}
                    for turn in targets
                },
            )
            examples = [chance.sample(bank, 3) for _ in targets]
            for kind, builder in builders.items():
                built = builder.build([Passage(dialogue, targets)], [notes], iter(examples))
                prompts[kind] += [prompt.tokens for prompt in built]
            places.append(range(start, start + len(targets)))
        sizes, per_step = list(map(len, places)), SETTINGS.utterances_per_step
        steps = plan_steps([range(len(sizes))], sizes, per_step, seed=0)
        chance.shuffle(places)
        gold = [labels.index(label) for label in gold_labels(dialogues)]
        answers = builders["default"].answers
        return cls(prompts, gold, answers, [step.examples for step in steps], places)

    def completion(self, kind: str, example: int) -> Completion:
        return Completion.of(self.prompts[kind][example], self.answers.trained[self.gold[example]])

    def tokens_an_utterance(self) -> dict[str, float]:
        """What an epoch computes, over all the utterances. The trees' figures include padding."""
        totals = {}
        for kind in PROMPTS:
            steps = [[self.completion(kind, example) for example in step] for step in self.steps]
            totals[f"{kind}, unshared"] = sum(len(c.tokens) for step in steps for c in step)
            if kind != "reference":
                batches = (
                    batch for step in steps for batch in passes(step, LARGEST_PASS["cpu"], True)
                )
                totals[f"{kind}, tree"] = sum(batch.input_ids.numel() for batch in batches)
        return {name: total / len(self.gold) for name, total in totals.items()}
