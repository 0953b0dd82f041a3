"""A saved model whose inputs include what a knowledge LLM writes about new conversations."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from ..core.progress import progress_bar
from ..core.resource_errors import explain_resource_errors
from ..data.dialogue import Passage
from ..knowledge.ask import Asker
from ..knowledge.counting import count_requests
from ..knowledge.notes import Notes
from ..knowledge.questions import Questioner
from ..knowledge.settings import SMALLER_BATCH, KnowledgeSettings
from ..llm.log_probs import GROUP
from .predictor import NO_REQUESTS, Predictor, in_groups


class InformedPredictor(Predictor):
    def __init__(self, folder: Path, knowledge: KnowledgeSettings) -> None:
        self.folder, self.knowledge = folder, knowledge
        self.asker = Asker(knowledge, piecemeal=True)

    @cached_property
    def questioner(self) -> Questioner:
        return Questioner(self.knowledge, self.folder / "templates")

    def asked_about(self, passage: Passage) -> Passage:
        """The turns whose knowledge is needed to label the passage."""
        return passage

    def notes(self, passages: Sequence[Passage]) -> list[Notes]:
        if not self.knowledge.enabled:
            return [Notes() for _ in passages]
        return self.questioner.notes(passages, self.asker)

    @contextmanager
    def prepared(self, passages: Iterable[Passage], total: int) -> Iterator[None]:
        """The knowledge LLM writes everything and leaves, so that each model has the whole GPU."""
        asker = self.asker
        if self.knowledge.enabled:
            with (
                explain_resource_errors("knowledge", SMALLER_BATCH),
                progress_bar("knowledge", total, "utterances") as bar,
            ):
                for group in in_groups(passages, GROUP):
                    self.notes(list(map(self.asked_about, group)))
                    bar.update(sum(len(passage.turns) for passage in group))
            asker.close()
        before, asker.cache_only = asker.cache_only, True
        try:
            yield
        finally:
            asker.cache_only = before

    def count_requests(self, passages: Iterable[Passage]) -> str:
        wanted = map(self.asked_about, passages) if self.knowledge.enabled else ()
        asked = [q.request for passage in wanted for q in self.questioner.questions(passage)]
        return count_requests(asked, self.knowledge) if asked else NO_REQUESTS

    def connect(self) -> None:
        if self.knowledge.enabled and not self.knowledge.is_imported:
            self.asker.backend()

    def close(self) -> None:
        self.asker.close()
