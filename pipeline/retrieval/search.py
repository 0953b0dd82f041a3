"""Exact search by cosine, under the rules that keep gold labels out of prompts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from ..core.errors import UserError
from ..core.hardware import this_machine
from ..core.storage import read_jsonl, write_jsonl
from ..data.dialogue import Dialogue, Passage, is_distinctive, wording
from .entries import Entry, dialogue_key
from .settings import RetrievalSettings
from .vectors import Vectors

SHORTLIST = 16
SCORES_AT_ONCE = 2**24


@dataclass(frozen=True)
class Query:
    text: str
    dialogue_key: str
    turn: int
    lines: Sequence[str] = ()  # the wording of each turn of its dialogue

    @cached_property
    def distinctive_wording(self) -> str | None:
        words = wording(self.text)
        return words if is_distinctive(words) else None


Rule = Callable[[Query, Entry], bool]


def queries_of(dialogue: Dialogue, turns: Iterable[int]) -> list[Query]:
    key, lines = dialogue_key(dialogue), dialogue.wording.split("\n")
    return [Query(dialogue.turns[turn].text, key, turn, lines) for turn in turns]


class Bank:
    """Equal texts share one vector, so they tie exactly and the earlier entry wins."""

    def __init__(self, entries: Sequence[Entry], vectors: Vectors) -> None:
        self.entries, self.vectors = entries, vectors
        places: dict[str, list[int]] = defaultdict(list)
        for index, entry in enumerate(entries):
            places[entry.text].append(index)
        self._groups = list(places.values())
        distinct = vectors[[group[0] for group in self._groups]]
        self._matrix = torch.from_numpy(distinct).to(this_machine().device)
        self._dialogues: dict[str, list[Entry]] = defaultdict(list)
        for entry in sorted(entries, key=lambda entry: entry.turn):
            self._dialogues[entry.dialogue_key].append(entry)

    def leaks(self, query: Query, entry: Entry) -> bool:
        """Whether an entry is from the query's own dialogue, or is a copy of a long query.

        A dialogue that has gone word for word like the query's, up to its turn, counts as its own.
        That finds it again when it is live, cut short or carried on.
        """
        if entry.dialogue_key == query.dialogue_key:
            return True
        if query.distinctive_wording and wording(entry.text) == query.distinctive_wording:
            return True
        turns, known = self._dialogues[entry.dialogue_key], min(query.turn + 1, len(query.lines))
        so_far = takewhile(lambda other: other.turn < known, turns)
        return turns[0].turn < known and all(wording(e.text) == query.lines[e.turn] for e in so_far)

    def exclusion(self, as_published: bool, split: str | None = None) -> Rule:
        """PRC-Emo excludes only the utterance itself, and not in dev or test."""
        if not as_published:
            return self.leaks
        return lambda query, entry: (
            split not in ("dev", "test")
            and (entry.dialogue_key, entry.turn) == (query.dialogue_key, query.turn)
        )

    def retrieve(
        self,
        passages: Iterable[Passage],
        encode: Callable[[list[str]], Vectors],
        settings: RetrievalSettings,
        split: str | None = None,
    ) -> Iterator[tuple[Query, list[Entry]]]:
        """Each turn of the passages as a query, with its demonstrations."""
        queries = [query for p in passages for query in queries_of(p.dialogue, p.turns)]
        vectors = encode([query.text for query in queries])
        if vectors.shape[1] != self.vectors.shape[1]:
            raise UserError(f"{settings.encoder} is not the encoder that the bank was made with.")
        rule = self.exclusion(settings.as_published, split)
        return zip(queries, self.search(queries, vectors, settings.k, rule), strict=True)

    def search(
        self,
        queries: Sequence[Query],
        vectors: Vectors,
        k: int,
        excluded: Rule | None = None,
    ) -> Iterator[list[Entry]]:
        """For each query the k nearest entries that are not excluded, however many are."""
        excluded = excluded or self.leaks
        size = max(SCORES_AT_ONCE // len(self._groups), 1)
        for start in range(0, len(queries), size):
            scores = self._matrix.new_tensor(vectors[start : start + size]) @ self._matrix.T
            shortlists = scores.topk(min(k + SHORTLIST, len(self._groups))).indices.tolist()
            for query, row, shortlist in zip(queries[start:], scores, shortlists, strict=False):
                allowed = (e for e in self._ranked(row, shortlist) if not excluded(query, e))
                yield list(islice(allowed, k))

    def _ranked(self, scores: torch.Tensor, shortlist: list[int]) -> Iterator[Entry]:
        """All entries, nearest first. Sorting past the shortlist is rarely needed."""
        yield from (self.entries[i] for group in shortlist for i in self._groups[group])
        for group in scores.argsort(descending=True, stable=True).tolist():
            if group not in shortlist:
                yield from (self.entries[index] for index in self._groups[group])

    @classmethod
    def load(cls, folder: Path) -> "Bank":
        entries = [Entry(**row) for row in read_jsonl(folder / "entries.jsonl")]
        vectors = load_file(folder / "vectors.safetensors")["vectors"]
        if len(entries) != len(vectors):
            raise ValueError(f"its bank has {len(entries)} entries for {len(vectors)} vectors")
        return cls(entries, vectors)

    def save(self, folder: Path) -> None:
        write_jsonl(folder / "entries.jsonl", map(asdict, self.entries))
        save_file({"vectors": np.ascontiguousarray(self.vectors)}, folder / "vectors.safetensors")
