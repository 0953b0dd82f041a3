"""DailyDialog: a line a dialogue in one file, and its label numbers in another."""

import logging
import zipfile
from pathlib import Path, PurePosixPath

from ...core.errors import UserError
from ..table import Row, Table
from ..text import decode, lines, open_archive, read_text

log = logging.getLogger(__name__)

EMOTIONS = ("neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise")
LABELS = {str(number): label for number, label in enumerate(EMOTIONS)}
TEXT_FILES = {f"dialogues_{part}.txt" for part in ("train", "validation", "test", "text")}


def label_file(texts: str) -> str:
    return texts.replace("dialogues_", "dialogues_emotion_").replace("_text", "")


def from_files(path: Path) -> Table:
    return _table(path, read_text(path), read_text(path.with_name(label_file(path.name))))


def from_zip(path: Path) -> Table:
    with open_archive(path) as archive:
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        names = [name for name in TEXT_FILES if name in members and label_file(name) in members]
        if len(names) != 1:
            raise UserError(
                f"{path} is not DailyDialog's train.zip, validation.zip or test.zip. "
                "Unpack it, and point at what is inside."
            )
        try:
            texts, labels = (archive.read(members[n]) for n in (names[0], label_file(names[0])))
        except (zipfile.BadZipFile, RuntimeError) as error:
            raise UserError(f"{path} cannot be unpacked: {error}") from error
    return _table(path, decode(path, texts), decode(path, labels))


def _table(path: Path, texts: str, labels: str) -> Table:
    text_lines, label_lines = lines(texts.rstrip()), lines(labels.rstrip())
    if len(text_lines) != len(label_lines):
        raise UserError(f"{path}: {len(text_lines)} dialogues, but {len(label_lines)} label lines.")
    rows: list[Row] = []
    for number, (line, label_line) in enumerate(zip(text_lines, label_lines, strict=True), 1):
        turns = line.strip().removesuffix("__eou__").split("__eou__")
        codes = label_line.split()
        if unknown := set(codes) - set(LABELS):
            raise UserError(f'{path}, line {number}: label "{min(unknown)}" is not 0 to 6.')
        if len(codes) != len(turns):
            # Nothing says which label is missing, so any alignment could be wrong.
            log.warning(
                "%s, line %d: %d turns but %d labels, so this dialogue is left unlabelled.",
                path,
                number,
                len(turns),
                len(codes),
            )
            codes = [""] * len(turns)
        rows += [
            (number, (number, index, "AB"[index % 2], text, LABELS.get(code)))
            for index, (text, code) in enumerate(zip(turns, codes, strict=True))
        ]
    return Table.of_turns(path, rows, "line")


def is_zip(path: Path) -> bool:
    with open_archive(path) as archive:
        return any(Path(name).name in TEXT_FILES for name in archive.namelist())
