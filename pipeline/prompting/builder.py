"""Assemble a turn's prompt from its five parts, within the token budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..data.dialogue import Dialogue, LabelSet
from ..errors import UserError
from ..knowledge.notes import Notes
from ..retrieval.entries import Demonstration
from ..templates import Template, one_line
from ..tokens import ChatEncoder
from .answers import Answers
from .settings import PromptSettings

Piece = list[int]
LONGEST_CACHED = 4000  # characters


@dataclass(frozen=True)
class Prompt:
    """Token ids, with the notes and demonstrations that there was room for."""

    tokens: NDArray[np.int32]
    notes: Notes
    demonstrations: Sequence[Demonstration]


class PromptBuilder:
    """Each piece is whole lines, tokenised alone, so equal text always gives equal tokens."""

    def __init__(self, settings: PromptSettings, labels: LabelSet, encoder: ChatEncoder) -> None:
        self.settings = settings
        self.encoder = encoder
        self.answers = Answers.of(labels, encoder)
        self.template = Template(
            "recognition", settings.templates, settings=settings, labels=labels
        )
        self._cached: Callable[..., Piece] = lru_cache(4096)(self._encode)
        # A template without a `target` macro has the turn's line in the history, before its parts.
        self._target_last = (
            settings.order == "shared" and not settings.later_turns and self.template.has("target")
        )
        self._head = encoder.opening + self._piece("instruction")

    def build(
        self,
        dialogue: Dialogue,
        targets: Iterable[int],
        notes: Notes,
        demonstrations: Iterable[Sequence[Demonstration]],
    ) -> Iterator[NDArray[np.int32]]:
        """A prompt for each target turn. No label of the dialogue is read."""
        for target, examples in zip(targets, demonstrations, strict=True):
            yield self.prompt(dialogue, target, notes, examples).tokens

    def check(self, dialogue: Dialogue, targets: range | None = None) -> None:
        """Refuse now a turn that would be refused later. No token is shorter than a byte."""
        for target in targets or range(len(dialogue.turns)):
            turn = dialogue.turns[target]
            size = 3 * len(f"{turn.speaker}{turn.text}".encode()) + 2 * len(self._head)
            if size > self.settings.max_tokens // 2:
                self.prompt(dialogue, target, Notes(), ())

    def prompt(
        self, dialogue: Dialogue, target: int, notes: Notes, examples: Sequence[Demonstration]
    ) -> Prompt:
        """Over budget, the oldest history goes first; then later turns, examples and notes."""
        room = self.settings.max_tokens - self.answers.longest - len(self._head)
        later = min(self.settings.later_turns, len(dialogue.turns) - 1 - target)
        choices = chain(
            ((count, examples, notes) for count in range(later, 0, -1)),
            ((0, examples[:count], notes) for count in range(len(examples), -1, -1)),
            [(0, (), Notes())],
        )
        for later_turns, shown, known in choices:
            turn, parts = dialogue.turns[target], self._own_parts(dialogue, target, known, shown)
            moved = bool(parts) and self._target_last
            tail = parts + self._piece("target" if moved else "question", turn.speaker, turn.text)
            tail += self.encoder.closing + self._piece("answer", turn.speaker)
            # The history is made with the target's line at its end, which the tail may take over.
            taken = len(self._piece("turn", turn.speaker, turn.text)) if moved else 0
            history = self._history(dialogue, target, later_turns, known, room + taken - len(tail))
            if history is not None:
                tokens = self._head + history[: len(history) - taken] + tail
                return Prompt(np.array(tokens, np.int32), known, shown)
        excess = len(tail) + len(self._lines(dialogue, target, target + 1, Notes())) - room
        raise UserError(
            f'Dialogue "{dialogue.id}", turn {target}: the utterance does not fit in a prompt of '
            f"{self.settings.max_tokens} tokens. Set prompt.max_tokens to "
            f"{self.settings.max_tokens + excess} or more."
        )

    def _history(
        self, dialogue: Dialogue, target: int, later_turns: int, notes: Notes, room: int
    ) -> Piece | None:
        """The most history that fits in `room`, or None if not even the target does.

        A window that slid every turn would leave no shared prefix, so its start moves in strides.
        """
        window, stride = self.settings.window, self.settings.stride
        start = max(target - window, 0) // stride * stride
        while start <= target:
            lines = self._lines(dialogue, start, target + 1 + later_turns, notes)
            if len(lines) <= room:
                return lines
            # The same holds for the budget: land on a round turn, as the next prompts will too.
            step = 2 ** (max(min(stride, (target - start) // 2), 1).bit_length() - 1)
            start = (start // step + 1) * step
        return None

    def _lines(self, dialogue: Dialogue, start: int, stop: int, notes: Notes) -> Piece:
        tokens: Piece = []
        introduced = set()
        for turn in dialogue.turns[start:stop]:
            if self.settings.order == "shared" and turn.speaker not in introduced:
                introduced.add(turn.speaker)
                tokens += self._profile(turn.speaker, notes)
            tokens += self._piece("turn", turn.speaker, turn.text)
        return tokens

    def _profile(self, speaker: str, notes: Notes) -> Piece:
        profile = notes.profiles.get(speaker)
        return self._piece("profile", speaker, profile) if profile else []

    def _own_parts(
        self, dialogue: Dialogue, target: int, notes: Notes, examples: Sequence[Demonstration]
    ) -> Piece:
        """What belongs to this turn alone."""
        tokens: Piece = []
        if self.settings.order == "paper":
            tokens += self._profile(dialogue.turns[target].speaker, notes)
        if reading := notes.interpretations.get(target):
            tokens += self._piece("interpretations", reading.explicit, reading.implicit)
        if examples:
            pairs = tuple((one_line(example.text), example.label) for example in examples)
            tokens += self._piece("demonstrations", pairs)
        return tokens

    def _piece(self, macro: str, *arguments: object) -> Piece:
        """Long texts stay out of the cache, where thousands of them would fill the memory."""
        short = sum(len(value) for value in arguments if isinstance(value, str)) <= LONGEST_CACHED
        return (self._cached if short else self._encode)(macro, *arguments)

    def _encode(self, macro: str, *arguments: object) -> Piece:
        flat = (one_line(value) if isinstance(value, str) else value for value in arguments)
        text = self.template.render(macro, *flat)
        return self.encoder.encode(text.rstrip() if macro == "answer" else text)
