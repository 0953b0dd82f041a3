"""Prompts for new conversations by the same calls as the bank and prompts stages."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import Path

from ...data.dialogue import Passage
from ...knowledge.notes import Notes
from ...llm.chat import ChatEncoder, ChatFrame
from ...llm.hub import fetching
from ...llm.loading import load_tokenizer
from ...prompting.builder import Prompt, PromptBuilder
from ...retrieval.entries import Demonstration
from ...retrieval.search import Bank
from ...retrieval.vectors import Encoder
from .manifest import LanguageManifest


class InputPipeline:
    def __init__(self, folder: Path, manifest: LanguageManifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.tokenizer = load_tokenizer(str(folder), None)
        frame = manifest.frame or (
            ChatFrame.unedited(self.tokenizer)
            if manifest.prompt.chat
            else ChatFrame.of(self.tokenizer, chat=False)
        )
        encoder = ChatEncoder(self.tokenizer, frame)
        self.builder = PromptBuilder(
            manifest.prompt, manifest.labels, encoder, shorten=True, roster=manifest.roster
        )
        self.encoder = Encoder(manifest.retrieval)

    @cached_property
    def bank(self) -> Bank:
        with fetching(str(self.folder)):
            return Bank.load(self.folder / "bank")

    def prompts(self, passages: Sequence[Passage], notes: Iterable[Notes]) -> list[Prompt]:
        examples: Iterator[list[Demonstration]] = repeat([])
        if self.manifest.retrieval.k:
            results = self.bank.retrieve(passages, self.encoder.encode, self.manifest.retrieval)
            examples = ([Demonstration(e.text, e.label) for e in found] for _, found in results)
        return list(self.builder.build(passages, notes, examples))
