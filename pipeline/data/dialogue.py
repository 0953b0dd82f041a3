"""What every reader produces and every stage consumes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..storage import read_json, read_jsonl

SPLITS = ("train", "dev", "test")
# In English, and then in other languages that name it differently.
NEUTRAL = (
    *("neutral", "no emotion", "no_emotion", "neutre", "neutro", "neutra", "neutrale", "neutraal"),
    *("neutralny", "neutralna", "neutralne", "neutralno", "neutrální", "neutrálny", "neutru"),
    *("neutraali", "nøytral", "semleges", "nötr", "netral", "trung tính", "trung lập"),
    *("нейтрально", "нейтральный", "нейтральная", "нейтральное", "нейтральний", "неутрално"),
    *(
        "ουδέτερο",
        "محايد",
        "خنثی",
        "ניטרלי",
        "तटस्थ",
        "เป็นกลาง",
        "中性",
        "中立",
        "중립",
        "ニュートラル",
    ),
)
LabelSet = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Turn:
    speaker: str
    text: str
    label: str | None = None


@dataclass(frozen=True, slots=True)
class Dialogue:
    id: str
    turns: tuple[Turn, ...]
    split: str | None = None  # as the source assigns it
    group: str | None = None  # dialogues of one group stay in one split
    rows: tuple[int, ...] = field(default=(), compare=False)  # each turn's place in its table

    @property
    def targets(self) -> list[int]:
        """The turns that are trained on or scored. The others are context only."""
        return [index for index, turn in enumerate(self.turns) if turn.label is not None]

    @property
    def speakers(self) -> list[str]:
        return list(dict.fromkeys(turn.speaker for turn in self.turns))

    @property
    def wording(self) -> str:
        """Equal for two copies of a dialogue, whatever their ids, speakers and labels."""
        return "\n".join(wording(turn.text) for turn in self.turns)


def wording(text: str) -> str:
    """A text's words, case and punctuation aside. A text with no words stands for itself."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("['’]", "", text.casefold()))) or text


def is_distinctive(words: str) -> bool:
    """Whether a wording is too long to recur by chance: six words or more.

    Chinese, Japanese and Thai put no spaces between words, so two characters count as one.
    """
    unspaced = len(re.findall("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]", words))
    return words.count(" ") + 1 >= 6 or unspaced >= 12


def plain_rows(dialogues: Iterable[Dialogue]) -> Iterator[dict[str, Any]]:
    for dialogue in dialogues:
        for index, turn in enumerate(dialogue.turns):
            yield {
                "dialogue_id": dialogue.id,
                "turn": index,
                "speaker": turn.speaker,
                "text": turn.text,
                "label": turn.label,
            }


def load_split(run: Path, split: str) -> list[Dialogue]:
    """A split as the prepare stage stored it."""
    return _load(run / "data" / f"{split}.jsonl")


def load_taught(run: Path, split: str) -> list[Dialogue]:
    """The same, with the labels and dialogues that a teacher has added to it."""
    return _load(taught_file(run, split))


def taught_file(run: Path, split: str) -> Path:
    path = run / "teacher" / f"{split}.jsonl"
    return path if path.exists() else run / "data" / path.name


def _load(path: Path) -> list[Dialogue]:
    rows = read_jsonl(path)
    return [
        Dialogue(name, tuple(Turn(row["speaker"], row["text"], row["label"]) for row in turns))
        for name, turns in groupby(rows, itemgetter("dialogue_id"))
    ]


def load_labels(run: Path) -> LabelSet:
    return tuple(read_json(run / "data" / "labels.json"))


def gold_labels(dialogues: Iterable[Dialogue]) -> list[str]:
    """The label of each target turn, in order."""
    return [turn.label for d in dialogues for turn in d.turns if turn.label is not None]
