"""Exact search by cosine, under the rules that keep gold labels out of prompts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from ..data.dialogue import is_distinctive, wording
from ..storage import read_jsonl, write_jsonl
from .entries import Entry
from .vectors import Vectors

SHORTLIST = 16
SCORES_AT_ONCE = 2**24


@dataclass(frozen=True)
class Query:
    text: str
    dialogue_key: str  # empty for a new conversation, which is none of the bank's
    turn: int

    @cached_property
    def distinctive_wording(self) -> str | None:
        words = wording(self.text)
        return words if is_distinctive(words) else None


def leaks(query: Query, entry: Entry) -> bool:
    """Whether an entry is from the query's own dialogue, or is a copy of a long query."""
    if entry.dialogue_key == query.dialogue_key:
        return True
    return (
        query.distinctive_wording is not None and wording(entry.text) == query.distinctive_wording
    )


def is_itself(query: Query, entry: Entry) -> bool:
    """All that PRC-Emo excludes."""
    return (entry.dialogue_key, entry.turn) == (query.dialogue_key, query.turn)


def exclusion(as_published: bool, split: str | None = None) -> Callable[[Query, Entry], bool]:
    if not as_published:
        return leaks
    return is_itself if split == "train" else lambda query, entry: False


class Bank:
    """Equal texts share one vector, so they tie exactly and the earlier entry wins."""

    def __init__(self, entries: Sequence[Entry], vectors: Vectors) -> None:
        self.entries, self.vectors = entries, vectors
        places: dict[str, list[int]] = defaultdict(list)
        for index, entry in enumerate(entries):
            places[entry.text].append(index)
        self._groups = list(places.values())
        self._matrix = torch.from_numpy(vectors[[group[0] for group in self._groups]])

    def search(
        self,
        queries: Sequence[Query],
        vectors: Vectors,
        k: int,
        excluded: Callable[[Query, Entry], bool] = leaks,
    ) -> Iterator[list[Entry]]:
        """For each query the k nearest entries that are not excluded, however many are."""
        size = max(SCORES_AT_ONCE // len(self._groups), 1)
        for start in range(0, len(queries), size):
            scores = torch.from_numpy(vectors[start : start + size]) @ self._matrix.T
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
        return cls(entries, load_file(folder / "vectors.safetensors")["vectors"])

    def save(self, folder: Path) -> None:
        write_jsonl(folder / "entries.jsonl", map(asdict, self.entries))
        save_file({"vectors": np.ascontiguousarray(self.vectors)}, folder / "vectors.safetensors")
