"""Cut a dialogue into windows: some turns to label, with the turns around them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from tokenizers import Tokenizer

from ...data.dialogue import Passage
from .settings import ContextSettings

# Cutting starts afresh at each block of turns, so a turn late in a dialogue costs no more.
BLOCK = 128


@dataclass(frozen=True)
class Window:
    turns: list[list[int]]  # the tokens of each; the first begins with the encoder's opening
    targets: list[int]  # the turns to label, by their place in the window
    shortened: list[bool]  # for each target

    def __len__(self) -> int:
        return sum(map(len, self.turns))


def _fitting(sizes: Sequence[int], room: int) -> int:
    """How many of the leading sizes fit."""
    for count, size in enumerate(sizes):
        if (room := room - size) < 0:
            return count
    return len(sizes)


def cuts(
    sizes: Sequence[int], start: int, stop: int, room: int, before: int, after: int
) -> Iterator[tuple[range, range]]:
    """Each window's turns, and its core: those that it labels. The cores cover start to stop.

    Where a window begins depends on no turn after its core's first.
    """
    while start < stop:
        history = min(before, room - after - sizes[start])
        first = start - _fitting(sizes[:start][::-1], history)
        end = max(first + _fitting(sizes[first:stop], room - after), start + 1)
        last = first + _fitting(sizes[first:], room) if after else end
        yield range(first, last), range(start, end)
        start = end


class Windows:
    """A turn is `Name: text` and the encoder's closing token."""

    def __init__(self, tokenizer_json: str, settings: ContextSettings) -> None:
        self.tokenizer = Tokenizer.from_str(tokenizer_json)
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.tokenizer.encode_special_tokens = True  # a text that spells one stays text
        sample = self.tokenizer.encode("a")
        self.opening = sample.ids[: sample.sequence_ids.index(0)]
        self.closing = sample.ids[len(self.opening) + sample.sequence_ids.count(0) :]
        self.room = settings.window - len(self.opening)
        self.after = self.room // 4 * settings.later_turns
        self.before = self.room // 2 - self.after

    def encode(self, texts: list[str]) -> list[list[int]]:
        return [line.ids for line in self.tokenizer.encode_batch(texts, add_special_tokens=False)]

    def for_scoring(self, passage: Passage) -> Iterator[Window]:
        """A turn has the same window whichever other turns are wanted."""
        for block, turns in groupby(passage.turns, lambda turn: turn // BLOCK):
            span = range(block * BLOCK, min((block + 1) * BLOCK, len(passage.dialogue.turns)))
            yield from self._windows(Passage(passage.dialogue, list(turns)), span, self.before)

    def for_training(self, passage: Passage, history: float) -> Iterator[Window]:
        """With this share of the usual history, so that the cuts differ from epoch to epoch."""
        span = range(passage.turns[0], passage.turns[-1] + 1)
        return self._windows(passage, span, round(history * self.before))

    def _windows(self, passage: Passage, span: range, before: int) -> Iterator[Window]:
        # A turn has at least two tokens, so no window reaches further than this.
        offset, wanted = max(span.start - self.before // 2, 0), set(passage.turns)
        turns = passage.dialogue.turns[offset : span.stop + self.room // 2 * bool(self.after)]
        whole = self.encode([f" {turn.speaker}: {turn.text}" for turn in turns])
        lines = [self._fitted(ids) + self.closing for ids in whole]
        sizes, bounds = list(map(len, lines)), (span.start - offset, span.stop - offset)
        for shown, core in cuts(sizes, *bounds, self.room, before, self.after):
            if targets := [turn for turn in core if turn + offset in wanted]:
                first, *others = lines[shown.start : shown.stop]
                yield Window(
                    [self.opening + first, *others],
                    [turn - shown.start for turn in targets],
                    [self._fitted(whole[turn]) != whole[turn] for turn in targets],
                )

    def _fitted(self, ids: list[int]) -> list[int]:
        """A turn that is longer than a window loses its middle."""
        room = self.room - len(self.closing)
        return ids if len(ids) <= room else ids[: room // 2] + ids[room // 2 - room :]
