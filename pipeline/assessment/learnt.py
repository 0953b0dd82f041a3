"""Which turns of a file a model has learnt the labels of, so that a score can leave them out."""

from collections.abc import Sequence
from itertools import pairwise

from ..data.dialogue import Dialogue
from ..data.versions import are_learnt
from ..distillation.leaks import passages


def learnt_turns(dialogues: Sequence[Dialogue], learnt: Sequence[Dialogue]) -> list[set[int]]:
    """For each dialogue: all its turns if it is a version of a learnt one, and otherwise those
    that stand in one, alone or with a neighbour, at a length that does not recur by chance.
    """
    known, found = passages(learnt), []
    for dialogue, is_version in zip(dialogues, are_learnt(dialogues, learnt), strict=True):
        lines = dialogue.wording.split("\n")
        turns = {turn for turn, line in enumerate(lines) if is_version or line in known}
        for turn, pair in enumerate(pairwise(lines)):
            if " ".join(pair) in known:
                turns |= {turn, turn + 1}
        found.append(turns)
    return found
