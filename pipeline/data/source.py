"""Read any supported input into dialogues."""

import logging
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

from ..core.errors import UserError
from ..core.storage import file_digest
from .assemble import assemble
from .columns import check_shape
from .dialogue import Dialogue, require_speakers
from .locate import HUB, SUFFIXES, locate
from .readers import dailydialog, emorynlp, iemocap, prc_emo, records
from .readers.exports import read_tree
from .readers.sheets import has_known_header, read_sheet, text_table
from .readers.transcript import read_captions, read_transcript
from .settings import SourceSettings
from .spans import Spans
from .splits import split_named
from .table import Table
from .text import check_size, file_kind, open_archive, read_text

log = logging.getLogger(__name__)


def read_dialogues(settings: SourceSettings, setting: str = "data.path") -> list[Dialogue]:
    spans, dialogues = Spans(), []
    for table, split in read_tables(settings, setting):
        dialogues += assemble(table, split, settings, spans)
    if not settings.ids_restart:
        spans.check()
    present = (turn.speaker for dialogue in dialogues for turn in dialogue.turns)
    require_speakers(settings.path or settings.dataset, settings.speakers, present)
    return dialogues


def read_tables(
    settings: SourceSettings, setting: str = "data.path"
) -> Iterator[tuple[Table, str | None]]:
    """Each file of the source as a table, with the split that it holds."""
    if not settings.path or not settings.path.startswith(HUB):
        for table, split in _local_tables(settings, setting):
            check_shape(table, settings.columns)
            yield table, split
        return
    parts = records.hub_records(settings.path.removeprefix(HUB), settings)
    if not any(map(split_named, parts)):
        raise UserError(f"{settings.path} has no train, dev or test split: {', '.join(parts)}.")
    for part, rows in parts.items():
        name = f"{settings.path} ({part})"
        if split := split_named(part):
            yield records.records_table(name, rows, "record", settings), split
        else:
            log.warning("%s is left out: it is not train, dev or test.", name)


def _local_tables(settings: SourceSettings, setting: str) -> Iterator[tuple[Table, str | None]]:
    files, root = locate(settings, setting), Path(settings.path or "")
    are_exports = root.is_dir() and not any(files.values())
    if are_exports and any(path.parent != root for path in files):
        yield read_tree(root, list(files), settings), None
        return
    for path, split in files.items():
        check_size(path, path.stat().st_size)
        if path.suffix.lower() == ".zip" and not dailydialog.is_zip(path):
            yield from _zipped_tables(path, settings, setting)
        else:
            prefix = f"{path.name}/" if are_exports and len(files) > 1 else ""
            yield replace(_read_file(path, settings), id_prefix=prefix), split


def _zipped_tables(
    path: Path, settings: SourceSettings, setting: str
) -> Iterator[tuple[Table, str | None]]:
    """As the folder that it would unpack to."""
    with open_archive(path) as archive, TemporaryDirectory() as temporary:
        root = Path(temporary)
        wanted = [
            n for n in archive.namelist() if file_kind(Path(n)) in SUFFIXES and "__MACOSX" not in n
        ]
        try:
            archive.extractall(root, wanted)
        except (BadZipFile, RuntimeError, zlib.error) as error:
            raise UserError(f"{path} is damaged or encrypted.") from error
        while len(inside := list(root.iterdir())) == 1 and inside[0].is_dir():
            root = inside[0]
        try:
            for table, split in _local_tables(
                settings.model_copy(update={"path": str(root)}), setting
            ):
                yield replace(table, name=table.name.replace(temporary, str(path))), split
        except UserError as error:
            raise UserError(str(error).replace(temporary, str(path))) from error


def source_identity(settings: SourceSettings, setting: str = "data.path") -> object:
    """What changes when the source's content does."""
    if settings.path and settings.path.startswith(HUB):
        return settings.path
    identity = []
    for path, split in locate(settings, setting).items():
        check_size(path, path.stat().st_size)
        identity.append([split, *map(file_digest, [path, *_label_files(path)])])
    return identity


def source_files(settings: SourceSettings) -> list[Path]:
    """Every file on this machine that reading the source opens."""
    if not settings.path or settings.path.startswith(HUB):
        return []
    return [file for path in locate(settings) for file in (path, *_label_files(path))]


def _label_files(path: Path) -> list[Path]:
    """The file beside `path` that holds its labels, in the two formats that keep them apart."""
    if path.name in dailydialog.TEXT_FILES:
        return [path.with_name(dailydialog.label_file(path.name))]
    return [iemocap.label_file(path)] if _is_raw_iemocap(path) else []


def _is_raw_iemocap(path: Path) -> bool:
    return path.parent.name == "transcriptions" and path.match("Ses*.txt")


def _read_file(path: Path, settings: SourceSettings) -> Table:
    suffix = file_kind(path)
    if suffix == ".zip":
        return dailydialog.from_zip(path)
    if path.name in dailydialog.TEXT_FILES:
        return dailydialog.from_files(path)
    if _is_raw_iemocap(path):
        return iemocap.from_files(path)
    if suffix == ".parquet":
        rows = records.parquet_records(path)
        return records.records_table(str(path), rows, "row", settings)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _read_json(path, settings)
    if suffix in (".vtt", ".srt"):
        return read_captions(path, read_text(path, settings.encoding))
    if suffix == ".txt":
        text = read_text(path, settings.encoding)
        said = (
            None if has_known_header(text, settings.columns) else read_transcript(str(path), text)
        )
        return said or text_table(path, text, settings)
    if suffix in SUFFIXES:
        table = read_sheet(path, settings)
        return emorynlp.from_csv(table) if emorynlp.is_csv(table) else table
    reason = (
        "pickles can run code, so they are never opened" if suffix in (".pkl", ".pickle") else ""
    )
    raise UserError(
        f"{path}: {reason or 'this kind of file is not supported'}. "
        f"Save it as one of {', '.join(SUFFIXES)}."
    )


def _read_json(path: Path, settings: SourceSettings) -> Table:
    text = read_text(path, settings.encoding)
    # The name may be wrong either way. One whole value after another is JSON Lines.
    is_lines = re.match(r"\s*+[{\[].*[}\]][ \t\r]*\n\s*[{\[]", text)
    if is_lines or (file_kind(path) != ".json" and not re.match(r"\s*+[{\[][ \t\r]*\n", text)):
        return records.records_table(str(path), records.json_lines(path, text), "line", settings)
    document = records.parse_json(path, text)
    try:
        if prc_emo.is_dataset(document):
            return prc_emo.from_dataset(path, document)
        if prc_emo.is_sentences(document):
            return prc_emo.from_sentences(path, document)
        if isinstance(document, dict) and "episodes" in document:
            return emorynlp.from_json(path, document)
    except KeyError as error:
        raise UserError(f"{path}: {error} is missing or not expected here.") from error
    except TypeError as error:
        raise UserError(f"{path} does not have its benchmark's structure: {error}.") from error
    rows = records.json_records(document)
    return records.records_table(str(path), rows, "record", settings)
