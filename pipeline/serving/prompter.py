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
from ..model.loading import fetching, load_tokenizer
from ..prompting.builder import Prompt, PromptBuilder
from ..retrieval.entries import Demonstration, dialogue_key
from ..retrieval.search import Bank, Query, exclusion
from ..retrieval.vectors import Encoder
from ..tokens import ChatEncoder
from .labeller import Passage


class Prompter:
    def __init__(self, folder: Path, manifest: Manifest, split: str | None = None) -> None:
        self.folder, self.manifest = folder, manifest
        self.tokenizer = load_tokenizer(str(folder), None)
        encoder = ChatEncoder(self.tokenizer, manifest.prompt.chat)
        self.builder = PromptBuilder(manifest.prompt, manifest.labels, encoder)
        self.questioner = Questioner(manifest.knowledge, manifest.prompt.templates)
        self.asker = Asker(manifest.knowledge, piecemeal=True)
        self.encoder = Encoder(manifest.retrieval)
        self.split = split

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
        keys = [dialogue_key(p.dialogue) if self.split else "" for p in group]
        queries = [
            Query(p.dialogue.turns[turn].text, key, turn)
            for p, key in zip(group, keys, strict=True)
            for turn in p.turns
        ]
        vectors = self.encoder.encode([query.text for query in queries])
        if vectors.shape[1] != self.bank.vectors.shape[1]:
            raise UserError(f"{settings.encoder} is not the encoder that the bank was made with.")
        results = self.bank.search(
            queries, vectors, settings.k, exclusion(settings.as_published, self.split)
        )
        return ([Demonstration(entry.text, entry.label) for entry in found] for found in results)
