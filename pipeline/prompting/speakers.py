"""Speakers as numbers, as InstructERC has them."""

from collections import Counter
from collections.abc import Iterable

from ..data.dialogue import Dialogue

Roster = tuple[str, ...]  # the speakers whose number is the same in every dialogue
ROSTER_SIZE = 8


def roster_of(dialogues: Iterable[Dialogue]) -> Roster:
    """The commonest speakers. Of equals the earlier comes first, so that names decide nothing."""
    counts = Counter(turn.speaker for dialogue in dialogues for turn in dialogue.turns)
    return tuple(name for name, _ in counts.most_common(ROSTER_SIZE))


def speaker_numbers(dialogue: Dialogue, roster: Roster) -> dict[str, int]:
    """Anyone else follows the roster, in the order in which they first speak."""
    names = dict.fromkeys([*roster, *dialogue.speakers])
    return {name: number for number, name in enumerate(names)}
