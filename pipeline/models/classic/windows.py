"""The stretch of a dialogue that a network reads to label a turn, in training and in prediction."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from torch import Tensor

from ...data.dialogue import Dialogue

# Most dialogues are shorter than a block, and are read whole. Reading a longer one a block at a
# time keeps its cost linear, and bounds that of a live turn.
BLOCK = 128
MARGIN = 32


@dataclass(frozen=True)
class Window:
    features: Tensor  # [turns, width]: the utterance's vector, and any for its commonsense
    speakers: Sequence[int]  # in order of appearance, so that names count for nothing
    targets: Sequence[int]  # the turns to label, by their place in the window


def spans(turns: Iterable[int]) -> Iterator[tuple[slice, list[int]]]:
    """For turns in order: each stretch to read, with the turns that it is read for."""
    for block, wanted in groupby(turns, lambda turn: turn // BLOCK):
        yield slice(max(block * BLOCK - MARGIN, 0), (block + 1) * BLOCK + MARGIN), list(wanted)


def window(dialogue: Dialogue, span: slice, turns: Sequence[int], features: Tensor) -> Window:
    """`features` are those of the span."""
    numbers: dict[str, int] = {}
    speakers = [numbers.setdefault(turn.speaker, len(numbers)) for turn in dialogue.turns[span]]
    return Window(features, speakers, [turn - span.start for turn in turns])
