"""Prompts for new conversations, from the parts that the training stages use."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import Path

from ..errors import UserError
from ..knowledge.ask import Asker
from ..knowledge.notes import Notes
from ..knowledge.questions import Questioner
from ..model.folder import Manifest
from ..model.hub import fetching
from ..model.loading import load_tokenizer
from ..prompting.builder import Prompt, PromptBuilder
from ..retrieval.entries import Demonstration
from ..retrieval.search import Bank, queries_of
from ..retrieval.vectors import Encoder
from ..tokens import ChatEncoder, ChatFrame
from .labeller import Passage


class Prompter:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.tokenizer = load_tokenizer(str(folder), None)
        frame = manifest.frame or (
            ChatFrame.unedited(self.tokenizer)
            if manifest.prompt.chat
            else ChatFrame.of(self.tokenizer, chat=False)
        )
        encoder = ChatEncoder(self.tokenizer, frame)
        self.builder = PromptBuilder(manifest.prompt, manifest.labels, encoder)
        self.questioner = Questioner(manifest.knowledge, manifest.prompt.templates)
        self.asker = Asker(manifest.knowledge, piecemeal=True)
        self.encoder = Encoder(manifest.retrieval)

    @cached_property
    def bank(self) -> Bank:
        with fetching(str(self.folder)):
            return Bank.load(self.folder / "bank")

    def prompts(self, group: Sequence[Passage]) -> list[Prompt]:
        notes, examples = self.notes(group), self._demonstrations(group)
        return [
            self.builder.prompt(passage.dialogue, turn, known, next(examples))
            for passage, known in zip(group, notes, strict=True)
            for turn in passage.turns
        ]

    def notes(self, group: Sequence[Passage]) -> list[Notes]:
        settings = self.manifest.knowledge
        if not settings.enabled:
            return [Notes()] * len(group)
        asked = [list(self.questioner.questions(p.dialogue, p.turns)) for p in group]
        replies = self.asker.answers([question.request for some in asked for question in some])
        if settings.is_imported and replies.count(None) > len(replies) * settings.max_failure_rate:
            raise UserError(
                f"This model was trained on {settings.model}, which cannot write knowledge about "
                "new conversations. Name an LLM that can in knowledge.model."
            )
        remaining = iter(replies)
        return [self.questioner.notes(questions, remaining) for questions in asked]

    def _demonstrations(self, group: Sequence[Passage]) -> Iterator[list[Demonstration]]:
        settings = self.manifest.retrieval
        if not settings.k:
            return repeat([])
        queries = [query for p in group for query in queries_of(p.dialogue, p.turns)]
        vectors = self.encoder.encode([query.text for query in queries])
        if vectors.shape[1] != self.bank.vectors.shape[1]:
            raise UserError(f"{settings.encoder} is not the encoder that the bank was made with.")
        rule = self.bank.exclusion(settings.as_published)
        results = self.bank.search(queries, vectors, settings.k, rule)
        return ([Demonstration(entry.text, entry.label) for entry in found] for found in results)
