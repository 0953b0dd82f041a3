"""Assemble a turn's prompt from its five parts, within the token budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.templates import Template, one_line
from ..data.dialogue import Dialogue, ExtraColumns, LabelSet, Passage, Turn
from ..knowledge.kinds import showing_macro
from ..knowledge.notes import Knowledge, Notes
from ..llm.chat import ChatEncoder
from ..retrieval.entries import Demonstration
from .answers import Answers
from .settings import PromptSettings
from .speakers import Roster, speaker_numbers

Piece = list[int]
LONGEST_CACHED, SHORTEST = 4000, 20  # characters
OPEN_LINES = ("answer", "speaker_answer")  # the answer goes on after them


@dataclass(frozen=True)
class Prompt:
    """Token ids, with the notes and demonstrations that there was room for."""

    tokens: NDArray[np.int32]
    notes: Notes
    demonstrations: Sequence[Demonstration]
    shortened: bool = False  # the utterance itself lost its middle


class PromptBuilder:
    """Each piece is whole lines, tokenised alone, so equal text always gives equal tokens."""

    def __init__(
        self,
        settings: PromptSettings,
        labels: LabelSet,
        encoder: ChatEncoder,
        shorten: bool = False,
        template: Template | None = None,
        roster: Roster = (),
    ) -> None:
        """With `shorten`, an utterance too long for a prompt is cut, and not refused."""
        self.shorten, self.roster = shorten, roster
        self.settings = settings
        self.encoder = encoder
        self.answers = Answers.of(labels, encoder)
        self.template = template or Template(
            "recognition", settings.templates, settings=settings, labels=labels
        )
        self._cached: Callable[..., Piece] = lru_cache(4096)(self._encode)
        # A template without a `target` macro has the turn's line in the history, before its parts.
        self._target_last = (
            settings.order == "shared" and not settings.later_turns and self.template.has("target")
        )
        self._head = encoder.opening + self._piece("instruction")
        self._room = settings.max_tokens - self.answers.longest - len(self._head)

    def build(
        self,
        passages: Iterable[Passage],
        notes: Iterable[Notes],
        demonstrations: Iterator[Sequence[Demonstration]],
    ) -> Iterator[Prompt]:
        """A prompt for each turn of the passages. No label of a dialogue is read."""
        for passage, known in zip(passages, notes, strict=False):
            dialogue = self.as_shown(passage.dialogue)
            for turn in passage.turns:
                yield self.prompt(dialogue, turn, known, next(demonstrations))

    def as_shown(self, dialogue: Dialogue) -> Dialogue:
        """The dialogue with its speakers as the prompts name them."""
        if not self.settings.numbered_speakers:
            return dialogue
        names = {
            name: self.template.render("numbered_speaker", number).strip()
            for name, number in speaker_numbers(dialogue, self.roster).items()
        }
        turns = (replace(turn, speaker=names[turn.speaker]) for turn in dialogue.turns)
        return replace(dialogue, turns=tuple(turns))

    def impact_prompt(self, dialogue: Dialogue, target: int, notes: Notes) -> Piece:
        """Asks for a turn's label before it is spoken. It branches off the turn's own history."""
        turn = dialogue.turns[target]
        tail = self._piece("impact_question", turn.speaker, columns=turn.columns)
        tail = tail + self._closing(turn)
        history = self._history(dialogue, target, -1, notes, self._room - len(tail))
        return self._head + (history or []) + tail

    def speaker_prompt(self, turn: Turn) -> tuple[Piece, Piece]:
        """Asks who says an utterance, and gives the answer's tokens too."""
        encoder, question = self.encoder, self._piece("speaker_question", turn.text)
        prompt = encoder.opening + question + encoder.closing + self._piece("speaker_answer")
        return prompt, encoder.encode(f" {one_line(turn.speaker)}")

    def check(self, passage: Passage) -> None:
        """Refuse now a turn that would be refused later. No token is shorter than a byte."""
        for target in passage.turns:
            turn = passage.dialogue.turns[target]
            size = 3 * len(f"{turn.speaker}{turn.text}{turn.columns or ''}".encode()) + 2 * len(
                self._head
            )
            if size > self.settings.max_tokens // 2:
                self.prompt(passage.dialogue, target, Notes(), ())

    def prompt(
        self, dialogue: Dialogue, target: int, notes: Notes, examples: Sequence[Demonstration]
    ) -> Prompt:
        """Over budget, the oldest history goes first; then later turns, examples and notes."""
        room, later = self._room, min(self.settings.later_turns, len(dialogue.turns) - 1 - target)
        choices = chain(
            ((count, examples, notes) for count in range(later, 0, -1)),
            ((0, examples[:count], notes) for count in range(len(examples), -1, -1)),
            [(0, (), Notes())],
        )
        for later_turns, shown, known in choices:
            turn, parts = dialogue.turns[target], self._own_parts(dialogue, target, known, shown)
            moved = self._target_last and (bool(parts) or not self.template.has("question"))
            tail = parts + self._line("target" if moved else "question", turn)
            tail += self._closing(turn)
            # The history is made with the target's line at its end, which the tail may take over.
            taken = len(self._line("turn", turn)) if moved else 0
            history = self._history(dialogue, target, later_turns, known, room + taken - len(tail))
            if history is not None:
                tokens = self._head + history[: len(history) - taken] + tail
                return Prompt(np.array(tokens, np.int32), known, shown)
        excess = len(tail) + len(self._lines(dialogue, target, target + 1, Notes())) - room
        if self.shorten and len(turn.text) > SHORTEST:
            # To half of the room, which leaves the rest for its knowledge and some history.
            keep = max(len(turn.text) * max(room, 0) // (room + excess) // 4, 1)
            turns = list(dialogue.turns)
            turns[target] = replace(turn, text=f"{turn.text[:keep]} ... {turn.text[-keep:]}")
            cut = self.prompt(replace(dialogue, turns=tuple(turns)), target, notes, examples)
            return replace(cut, shortened=True)
        raise UserError(
            f'Dialogue "{dialogue.id}", turn {target}: the utterance does not fit in a prompt of '
            f"{self.settings.max_tokens} tokens. Set prompt.max_tokens to "
            f"{self.settings.max_tokens + excess} or more."
        )

    def _history(
        self, dialogue: Dialogue, target: int, later_turns: int, notes: Notes, room: int
    ) -> Piece | None:
        """The most history that fits in `room`, or None if not even the target does."""
        start, stride = self.settings.first_turn(target), self.settings.stride
        while start <= target:
            lines = self._lines(dialogue, start, target + 1 + later_turns, notes)
            if len(lines) <= room:
                return lines
            # Land on a round turn, as the next prompts will too.
            step = 2 ** (max(min(stride, (target - start) // 2), 1).bit_length() - 1)
            start = (start // step + 1) * step
        return None

    def _lines(self, dialogue: Dialogue, start: int, stop: int, notes: Notes) -> Piece:
        tokens: Piece = []
        introduced = set()
        for turn in dialogue.turns[start:stop]:
            if self.settings.order == "shared" and turn.speaker not in introduced:
                introduced.add(turn.speaker)
                tokens += self._speaker_notes(turn, notes)
            tokens += self._line("turn", turn)
        return tokens

    def _closing(self, turn: Turn) -> Piece:
        return self.encoder.closing + self._piece("answer", turn.speaker, columns=turn.columns)

    def _line(self, macro: str, turn: Turn) -> Piece:
        return self._piece(macro, turn.speaker, turn.text, columns=turn.columns)

    def _speaker_notes(self, turn: Turn, notes: Notes) -> Piece:
        return self._notes(notes.speakers.get(turn.speaker, {}), turn, turn.speaker)

    def _notes(self, known: Knowledge, turn: Turn, *subject: str) -> Piece:
        tokens: Piece = []
        for kind, fields in known.items():
            macro = showing_macro(kind)
            tokens += self._piece(macro, *subject, *fields.values(), columns=turn.columns)
        return tokens

    def _own_parts(
        self, dialogue: Dialogue, target: int, notes: Notes, examples: Sequence[Demonstration]
    ) -> Piece:
        """What belongs to this turn alone."""
        turn = dialogue.turns[target]
        tokens = self._speaker_notes(turn, notes) if self.settings.order == "paper" else []
        tokens += self._notes(notes.turns.get(target, {}), turn)
        if examples:
            pairs = tuple((one_line(example.text), example.label) for example in examples)
            tokens += self._piece("demonstrations", pairs, columns=turn.columns)
        return tokens

    def _piece(self, macro: str, *arguments: object, columns: ExtraColumns = ()) -> Piece:
        """Long texts stay out of the cache, where thousands of them would fill the memory."""
        size = sum(len(text) for text in chain(arguments, *columns) if isinstance(text, str))
        return (self._cached if size <= LONGEST_CACHED else self._encode)(
            macro, columns, *arguments
        )

    def _encode(self, macro: str, columns: ExtraColumns, *arguments: object) -> Piece:
        flat = (one_line(value) if isinstance(value, str) else value for value in arguments)
        text = self.template.render(macro, *flat, columns=columns)
        return self.encoder.encode(text.rstrip() if macro in OPEN_LINES else text)
