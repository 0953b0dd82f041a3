"""IEMOCAP as USC releases it: a transcription and an evaluation file for each dialogue."""

import re
from pathlib import Path

from ...core.errors import UserError
from ..table import Row, Table
from ..text import read_text

LABELS = {
    "hap": "happy",
    "sad": "sad",
    "neu": "neutral",
    "ang": "angry",
    "exc": "excited",
    "fru": "frustrated",
}
# The ten actors are anonymous, and a language model follows names better than "F" and "M".
NAMES = {
    "F": ("Alice", "Clara", "Emma", "Grace", "Laura"),
    "M": ("Ben", "David", "Frank", "Henry", "Mark"),
}
TURN = re.compile(r"(?P<id>Ses\S+_(?P<gender>[FM])\w{3,4}) *\[[^\]]*\]:(?P<text>.*)")
ASIDE = re.compile(r"(?P<id>)(?P<gender>[FM]) *:(?P<text>.*)")
VERDICT = re.compile(r"^\[[^\]]*\]\s+(Ses\S+)\s+(\w+)", re.MULTILINE)


def speaker_name(dialogue: str, gender: str) -> str:
    session = re.match("Ses0([1-5])", dialogue)
    return NAMES[gender][int(session[1]) - 1 if session else 0]


def label_file(transcription: Path) -> Path:
    return transcription.parent.parent / "EmoEvaluation" / transcription.name


def from_files(path: Path) -> Table:
    """Turns outside the six usual emotions, or with no agreed label, stay as context."""
    codes = dict(VERDICT.findall(read_text(label_file(path))))
    rows: list[Row] = []
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if match := TURN.match(line) or ASIDE.match(line):
            speaker = speaker_name(path.stem, match["gender"])
            label = LABELS.get(codes.pop(match["id"], ""))
            rows.append((number, (path.stem, number, speaker, match["text"], label)))
    if lost := [name for name, code in codes.items() if code in LABELS]:
        raise UserError(f"{path} has no line for {lost[0]}, which {label_file(path)} labels.")
    return Table.of_turns(path, rows, "line")
