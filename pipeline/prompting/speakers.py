"""Speakers as numbers, as InstructERC has them."""

from collections import Counter
from collections.abc import Sequence

from ..data.dialogue import Dialogue

Roster = tuple[str, ...]  # the speakers whose number is the same in every dialogue
ROSTER_SIZE = 8


def roster_of(dialogues: Sequence[Dialogue]) -> Roster:
    """The commonest speakers. Of equals the earlier comes first, so that names decide nothing.

    Training should also show the numbers that two strangers will get, as in IEMOCAP's test split.
    So speakers leave the roster until it does, unless they are in most dialogues.
    """
    turns = Counter(turn.speaker for dialogue in dialogues for turn in dialogue.turns)
    roster = [name for name, _ in turns.most_common(ROSTER_SIZE)]
    casts = [set(dialogue.speakers) for dialogue in dialogues]
    for name in roster[::-1]:
        if any(len(cast.difference(roster)) >= 2 for cast in casts):
            break
        if 2 * sum(name in cast for cast in casts) <= len(casts):
            roster.remove(name)
    return tuple(roster)


def speaker_numbers(dialogue: Dialogue, roster: Roster) -> dict[str, int]:
    """Anyone else follows the roster, in the order in which they first speak."""
    names = dict.fromkeys([*roster, *dialogue.speakers])
    return {name: number for number, name in enumerate(names)}
