"""Read what is pasted into the page, or dropped on it, with the readers that files have."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ..core.errors import UserError
from ..data.dialogue import Dialogue
from ..data.readers.transcript import read_transcript
from ..data.settings import Columns, Reading, SourceSettings
from ..data.source import read_dialogues
from ..data.text import decode
from ..inference.reading import as_in_training

KINDS = (".txt", ".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".vtt", ".srt")
PASTED = "The text"


def read_upload(name: str | None, content: bytes, reading: Reading | None) -> list[Dialogue]:
    """Without a `name` it was pasted. The client's name never becomes part of a path."""
    kind = Path(name).suffix.lower() if name else ".txt"
    if kind not in KINDS:
        raise UserError(f"The page reads {', '.join(KINDS)}. For others, use `prc-emo predict`.")
    if not name and not read_transcript(PASTED, decode(PASTED, content, "utf-8")):
        raise UserError('No speaker was found. Begin each turn with a name, as in "Ann: Hello".')
    with TemporaryDirectory() as folder:
        (path := Path(folder, f"upload{kind}")).write_bytes(content)
        given = SourceSettings(path=str(path), columns=Columns(label="none"), speakers=None)
        try:
            return read_dialogues(as_in_training(given, reading))
        except UserError as error:
            raise UserError(str(error).replace(str(path), name or PASTED)) from error
