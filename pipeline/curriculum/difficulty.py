"""How hard a dialogue is, judged by its shifts of emotion."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from ..data.dialogue import Dialogue
from .settings import CurriculumSettings
from .wheel import Wheel

Labelled = list[tuple[str, str]]  # speaker and label, turn by turn
Pairs = Iterator[tuple[str, str]]  # the labels before and after


def difficulty(dialogue: Dialogue, wheel: Wheel, settings: CurriculumSettings) -> float:
    """(shifts + speakers) / (utterances + speakers), over the labelled turns.

    HCL's Equation 1 counts shifts between adjacent turns. PRC-Emo's DIF has WES_same + WES_diff in
    their place, where a shift weighs k * similarity + b.
    """
    turns = [(turn.speaker, turn.label) for turn in dialogue.turns if turn.label is not None]
    weighted = settings.difficulty in ("prc-emo", "same-speaker-weighted")

    def weight(before: str, after: str) -> float:
        similarity = wheel.similarity(before, after) if weighted else None
        return 1.0 if similarity is None else settings.k * similarity + settings.b

    if settings.difficulty == "hcl":
        pairs = list(pairwise(label for _, label in turns))
    elif settings.difficulty == "prc-emo":
        pairs = [*_within_speakers(turns), *_between_speakers(turns)]
    else:
        pairs = list(_within_speakers(turns))
    shifts = sum(weight(before, after) for before, after in pairs if before != after)
    speakers = len({speaker for speaker, _ in turns})
    return (shifts + speakers) / (len(turns) + speakers)


def _within_speakers(turns: Labelled) -> Pairs:
    courses = defaultdict(list)
    for speaker, label in turns:
        courses[speaker].append(label)
    return (pair for course in courses.values() for pair in pairwise(course))


def _between_speakers(turns: Labelled) -> Pairs:
    return ((before, after) for (a, before), (b, after) in pairwise(turns) if a != b)
