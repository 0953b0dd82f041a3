"""What the recogniser asks of a model, whichever family it is of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from pydantic import BaseModel, Field

from ..data.dialogue import Passage
from ..knowledge.notes import Knowledge
from ..llm.log_probs import Advance, LogProbs
from ..retrieval.entries import Demonstration

NO_REQUESTS = "Nothing is sent to an LLM."


class Explanation(BaseModel, frozen=True):
    """What the turn's prompt held beside the conversation."""

    profile: str | None = None
    explicit: str | None = None
    implicit: str | None = None
    demonstrations: list[Demonstration] = []
    knowledge: Knowledge = Field(default={}, exclude_if=lambda own_kinds: not own_kinds)
    # The row itself shows these two.
    knowledge_missing: bool = Field(default=False, exclude=True)
    shortened: bool = Field(default=False, exclude=True)


def in_groups(passages: Iterable[Passage], size: int) -> Iterator[list[Passage]]:
    """The passages, cut and joined into groups of `size` turns."""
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
ScoreTurns = Callable[[Sequence[Passage]], tuple[LogProbs, list[Explanation]]]


class Predictor(ABC):
    """A saved model at work. It loads no weights until they are needed."""

    @abstractmethod
    def batch(self, advance: Advance) -> ScoreTurns:
        """A function that scores passages of any dialogues, and tells `advance` how many turns."""

    def live(self) -> ScoreTurns:
        """A function that scores one conversation turn by turn, and may keep a cache."""
        return self.batch(lambda _: None)

    def load(self, stay: bool) -> None:  # noqa: B027
        """Load the weights now. `stay` is for callers who will come back with new conversations."""

    def close(self) -> None:  # noqa: B027
        """End any process, and let go of the weights."""

    def check(self, passage: Passage) -> None:  # noqa: B027
        """Refuse now a turn that would be refused later."""

    def prepared(self, passages: Iterable[Passage], total: int) -> AbstractContextManager[None]:
        """Do for a whole long job what is better done before the weights are loaded."""
        return nullcontext()

    def count_requests(self, passages: Iterable[Passage]) -> str:
        """What labelling these turns would send to an LLM."""
        return NO_REQUESTS

    def connect(self) -> None:  # noqa: B027
        """Start any other model that will be needed, so that a wrong setting shows now."""
