"""What the bank holds, and what a prompt shows of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

from ..core.stage import RunFiles
from ..core.storage import digest, read_jsonl
from ..data.dialogue import Dialogue


@dataclass(frozen=True, slots=True)
class Entry:
    text: str
    label: str
    source: str
    dialogue_id: str
    turn: int
    dialogue_key: str


def dialogue_key(dialogue: Dialogue) -> str:
    """Tells a dialogue by its words, since ids repeat between files and copies have other ids."""
    return digest(dialogue.wording)[:16]


@dataclass(frozen=True, slots=True)
class Demonstration:
    text: str
    label: str


def load_demonstrations(run: RunFiles, split: str) -> Iterator[list[Demonstration]]:
    """Demonstrations for each labelled turn of the split, in order; none if retrieval is off."""
    path = run / f"bank/{split}.jsonl"
    if not path.exists():
        return repeat([])
    return (
        [Demonstration(found["text"], found["label"]) for found in row["demonstrations"]]
        for row in read_jsonl(path)
    )
