"""What every reader produces and every stage consumes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.stage import RunFiles, StageInputs
from ..core.storage import read_json, read_jsonl

SPLITS = ("train", "dev", "test")
TAUGHT = tuple(f"teacher/{split}.jsonl" for split in SPLITS)  # the splits with a teacher's labels
_WORD = re.compile(r"[^\W_]+")
_SPACES = [chr(code) if chr(code).isalnum() else " " for code in range(128)]  # the same, but faster
LabelSet = tuple[str, ...]
Speakers = tuple[str, ...] | None  # whose turns are labelled, in folded case; None is everyone
ExtraColumns = tuple[tuple[str, str], ...]  # the name and value of each of data.extra_columns


@dataclass(frozen=True, slots=True)
class Turn:
    speaker: str
    text: str
    label: str | None = None
    columns: ExtraColumns = ()


@dataclass(frozen=True, slots=True)
class Dialogue:
    id: str
    turns: tuple[Turn, ...]
    split: str | None = None  # as the source assigns it
    group: str | None = None  # dialogues of one group stay in one split
    rows: tuple[int, ...] = field(default=(), compare=False)  # each turn's place in its table
    _wording: str = field(default="", init=False, compare=False, repr=False)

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
        if not self._wording:  # cached_property does not work with slots
            object.__setattr__(self, "_wording", "\n".join(wording(t.text) for t in self.turns))
        return self._wording


@dataclass(frozen=True)
class Passage:
    """A dialogue, and those of its turns that are to be labelled."""

    dialogue: Dialogue
    turns: Sequence[int]

    @classmethod
    def whole(cls, dialogue: Dialogue) -> "Passage":
        return cls(dialogue, range(len(dialogue.turns)))

    def spoken_by(self, speakers: Speakers) -> "Passage":
        if not speakers:
            return self
        turns = self.dialogue.turns
        chosen = [turn for turn in self.turns if is_among(turns[turn].speaker, speakers)]
        return Passage(self.dialogue, chosen)


def is_among(speaker: str, speakers: Speakers) -> bool:
    return not speakers or speaker.casefold() in speakers


def require_speakers(source: object, speakers: Speakers, present: Iterable[str]) -> None:
    """Refuse a source in which none of these speakers says anything."""
    names = list(dict.fromkeys(present if speakers else ()))
    if speakers and not any(is_among(name, speakers) for name in names):
        raise UserError(
            f"{source} has no turn by {' or '.join(speakers)}. Its speakers are "
            f"{', '.join(names[:10])}{', and more' * bool(names[10:])}. Name some of them in "
            "data.speakers, or set data.speakers=null for everyone."
        )


def labelled_passages(dialogues: Iterable[Dialogue]) -> list[Passage]:
    return [Passage(dialogue, dialogue.targets) for dialogue in dialogues]


def turns_of(passages: Iterable[Passage]) -> Iterator[tuple[Dialogue, int]]:
    return ((passage.dialogue, turn) for passage in passages for turn in passage.turns)


def wording(text: str) -> str:
    """A text's words, case and punctuation aside. A text with no words stands for itself."""
    folded = text.casefold().replace("'", "").replace("’", "")
    words = folded.translate(_SPACES).split() if folded.isascii() else _WORD.findall(folded)
    return " ".join(words) or text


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
            } | ({"columns": dict(turn.columns)} if turn.columns else {})


def read_rows(path: Path) -> list[Dialogue]:
    """The dialogues of a file of plain rows that a stage wrote."""

    def turn(row: dict[str, Any]) -> Turn:
        columns = tuple(row.get("columns", {}).items())
        return Turn(row["speaker"], row["text"], row["label"], columns)

    dialogues = groupby(read_jsonl(path), itemgetter("dialogue_id"))
    return [Dialogue(name, tuple(map(turn, rows))) for name, rows in dialogues]


def load_split(run: RunFiles, split: str) -> list[Dialogue]:
    """A split as the prepare stage stored it."""
    return read_rows(run / f"data/{split}.jsonl")


def load_examples(run: StageInputs, split: str) -> list[Dialogue]:
    """A split as the model gets it.

    A teacher adds its labels to train, and to a held-out split that has no gold label at all.
    """
    if split == "train":
        return read_rows(run / run.training_set)
    return (
        read_rows(run / f"teacher/{split}.jsonl")
        if is_taught(run, split)
        else load_split(run, split)
    )


def is_taught(run: StageInputs, split: str) -> bool:
    """Whether a held-out split's labels are a teacher's."""
    return run.training_set.startswith("teacher/") and (run / f"teacher/{split}.jsonl").exists()


def load_labels(run: RunFiles) -> LabelSet:
    return tuple(read_json(run / "data/labels.json"))


def gold_labels(dialogues: Iterable[Dialogue]) -> list[str]:
    """The label of each target turn, in order."""
    return [turn.label for d in dialogues for turn in d.turns if turn.label is not None]
