"""What the recogniser asks of a model, whichever family it is of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from ..data.dialogue import Dialogue
from ..model.scoring import GROUP, Advance, Scores
from .messages import Explanation


@dataclass(frozen=True)
class Passage:
    """Some turns of a dialogue, to be labelled."""

    dialogue: Dialogue
    turns: range

    @classmethod
    def whole(cls, dialogue: Dialogue) -> "Passage":
        return cls(dialogue, range(len(dialogue.turns)))


def in_groups(passages: Iterable[Passage], size: int = GROUP) -> Iterator[list[Passage]]:
    """So many turns at a time. That bounds memory, and makes the passes that evaluation makes."""
    group: list[Passage] = []
    room = size
    for passage in passages:
        turns = passage.turns
        while turns:
            group.append(Passage(passage.dialogue, turns[:room]))
            turns, room = turns[room:], room - len(turns[:room])
            if not room:
                yield group
                group, room = [], size
    if group:
        yield group


# Gives a row of scores and an explanation for each turn of the passages.
Scoring = Callable[[Sequence[Passage]], tuple[Scores, list[Explanation]]]


class Labeller(ABC):
    """It loads no weights until they are needed."""

    @abstractmethod
    def load(self, stay: bool) -> None:
        """Load them now. `stay` is for callers who will come back with new conversations."""

    @abstractmethod
    def batch(self, advance: Advance) -> Scoring:
        """For passages of any dialogues."""

    @abstractmethod
    def live(self) -> Scoring:
        """For the turns of one conversation, one at a time. It keeps what the next can use."""

    @abstractmethod
    def close(self) -> None:
        """End any process, and let go of the weights."""

    def check(self, passage: Passage) -> None:  # noqa: B027
        """Refuse now a turn that would be refused later."""

    def prepared(self, passages: Iterable[Passage], total: int) -> AbstractContextManager[None]:
        """Do for a whole long job what is better done before the weights are loaded."""
        return nullcontext()

    def connect(self) -> None:  # noqa: B027
        """Start any other model that will be needed, so that a wrong setting shows now."""
