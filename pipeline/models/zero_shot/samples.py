"""Choose the turns that a zero-shot model shows as examples, and those that it is fitted to."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched

from ...data.dialogue import Dialogue, Passage, Speakers, labelled_passages, turns_of
from ...retrieval.entries import Demonstration
from .settings import ZeroShotSettings

PASSAGE_TURNS = 16  # consecutive turns share a prefix, and many passages make a fair sample
MOST_EXAMPLES, EXAMPLE_CHARACTERS = 40, range(15, 200)


@dataclass(frozen=True)
class Samples:
    examples: list[Demonstration]
    unlabelled: list[Passage]  # their labels, if any, are not read
    labelled: list[Passage]

    @classmethod
    def of(
        cls, train: Sequence[Dialogue], settings: ZeroShotSettings, speakers: Speakers, seed: int
    ) -> "Samples":
        examples = _examples(train, settings.examples, seed)
        shown = {example.text for example in examples}
        # A turn whose label the prompt shows says nothing about the LLM's errors.
        labelled = (
            Passage(d, [turn for turn in d.targets if d.turns[turn].text not in shown])
            for d in train
        )
        everything = (Passage.whole(dialogue).spoken_by(speakers) for dialogue in train)
        return cls(
            examples,
            _sample(everything, settings.sample, seed),
            _sample(labelled, settings.sample * settings.calibrate, seed),
        )


def _sample(passages: Iterable[Passage], size: int, seed: int) -> list[Passage]:
    pieces = [Passage(p.dialogue, t) for p in passages for t in batched(p.turns, PASSAGE_TURNS)]
    random.Random(seed).shuffle(pieces)
    taken = []
    for piece in pieces:
        if size <= 0:
            break
        taken.append(Passage(piece.dialogue, piece.turns[:size]))
        size -= len(piece.turns)
    return taken


def _examples(train: Sequence[Dialogue], each: int, seed: int) -> list[Demonstration]:
    """Up to so many of each label, in turn. At least half the turns stay to judge them by."""
    turns = [dialogue.turns[turn] for dialogue, turn in turns_of(labelled_passages(train))]
    random.Random(seed).shuffle(turns)
    texts: dict[str, list[str]] = defaultdict(list)
    for turn in turns:
        found = texts[str(turn.label)]
        if len(found) < each and len(turn.text) in EXAMPLE_CHARACTERS and turn.text not in found:
            found.append(turn.text)
    return [
        Demonstration(found[place], label)
        for place in range(each)
        for label, found in texts.items()
        if place < len(found)
    ][: min(MOST_EXAMPLES, len(turns) // 2)]
