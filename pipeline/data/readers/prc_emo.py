"""The JSON files released with PRC-Emo: IEMOCAP, MELD, and the generated bank sentences."""

from pathlib import Path
from typing import Any

from ...core.errors import UserError
from ..table import Row, Table
from . import iemocap
from .chats import is_list_of

IEMOCAP = ("happy", "sad", "neutral", "angry", "excited", "frustrated")
MELD = ("neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger")


def is_dataset(document: Any) -> bool:
    first = next(iter(document.values()), None) if isinstance(document, dict) else None
    return (
        isinstance(first, dict)
        and "sentences" in first
        and not is_list_of(first.get("labels"), str)
    )


def from_dataset(path: Path, document: Any) -> Table:
    if path.name.startswith(("emorynlp", "dailydialog")):
        raise UserError(f"{path}: the label numbers are known only for IEMOCAP and MELD.")
    rows: list[Row] = []
    for number, (name, dialogue) in enumerate(document.items(), 1):
        if name.startswith("Ses"):
            names: tuple[str, ...] = IEMOCAP
            speakers = [iemocap.speaker_name(name, gender) for gender in dialogue["genders"]]
        else:
            names, speakers = MELD, dialogue["speakers"]
        texts, codes = dialogue["sentences"], dialogue["labels"]
        if not len(texts) == len(codes) == len(speakers):
            raise UserError(
                f'{path}, dialogue "{name}": {len(texts)} sentences, {len(codes)} labels and '
                f"{len(speakers)} speakers."
            )
        for index, (speaker, text, code) in enumerate(zip(speakers, texts, codes, strict=True)):
            if code not in range(len(names)):
                raise UserError(
                    f'{path}, dialogue "{name}": label {code!r} is not 0 to {len(names) - 1}.'
                )
            rows.append((number, (name, index, speaker, text, names[int(code)])))
    return Table.of_turns(path, rows, "dialogue")


def is_sentences(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and first.keys() == {"sentence", "label"}


def from_sentences(path: Path, document: Any) -> Table:
    """The file keeps no dialogues, so each sentence stands alone."""
    rows = [(n, (n, 0, "A", row["sentence"], row["label"])) for n, row in enumerate(document, 1)]
    return Table.of_turns(path, rows, "record")
