"""Choose turns to label: some at random for testing, and the most useful ones for training."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import islice

import numpy as np

from ..data.dialogue import Dialogue, wording
from ..data.versions import units
from ..metrics.scores import Array

Place = tuple[int, int]  # a dialogue's number, and a turn's


def set_apart(dialogues: Sequence[Dialogue], share: float, seed: int) -> list[bool]:
    """Whether each dialogue is for testing. Groups and versions of one dialogue stay together.

    That depends on the dialogue alone, so it holds in every later round and for any model.
    """
    names = (f"{seed} {unit}" for unit in units(dialogues))
    return [int.from_bytes(sha256(name.encode()).digest()[:4]) < share * 2**32 for name in names]


def at_random(places: Sequence[Place], count: int, seed: int) -> list[Place]:
    return random.Random(seed).sample(places, min(count, len(places)))


def most_useful(
    dialogues: Sequence[Dialogue], places: Sequence[Place], probabilities: Array, count: int
) -> list[Place]:
    """The labels take turns, so that rare ones get as many turns as common ones.

    Each takes the turn that the model is least sure does or does not have it. No text comes twice,
    and no dialogue gives much more than its part.
    """
    per_dialogue = 1 + 2 * -(-count // max(len({number for number, _ in places}), 1))
    taken: dict[int, None] = {}
    texts: set[str] = set()
    counts: Counter[int] = Counter()

    def candidates(shares: Array) -> Iterator[int]:
        for row in np.argsort(np.abs(shares - 0.5), kind="stable").tolist():
            number, turn = places[row]
            text = wording(dialogues[number].turns[turn].text)
            if text not in texts and counts[number] < per_dialogue:
                texts.add(text)
                counts[number] += 1
                yield row

    queues = list(map(candidates, probabilities.T))
    while len(taken) < count and (rows := [row for queue in queues for row in islice(queue, 1)]):
        taken |= dict.fromkeys(rows)
    # A file of few dialogues or few distinct texts still fills the sheet.
    rest = (row for row in np.argsort(probabilities.max(1)).tolist() if row not in taken)
    return [places[row] for row in [*taken, *islice(rest, count)][:count]]
