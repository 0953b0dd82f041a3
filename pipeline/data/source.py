"""Read any supported input into dialogues."""

import logging
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import UserError
from ..core.storage import file_digest
from .assemble import assemble
from .dialogue import Dialogue
from .locate import HUB, SUFFIXES, locate
from .readers import dailydialog, emorynlp, iemocap, prc_emo, records
from .readers.sheets import read_sheet
from .settings import SourceSettings
from .spans import Spans
from .splits import split_named
from .table import Table
from .text import check_size, read_text

log = logging.getLogger(__name__)


def read_dialogues(settings: SourceSettings, setting: str = "data.path") -> list[Dialogue]:
    spans, dialogues = Spans(), []
    for table, split in read_tables(settings, setting):
        dialogues += assemble(table, split, settings, spans)
    if not settings.ids_restart:
        spans.check()
    return dialogues


def read_tables(
    settings: SourceSettings, setting: str = "data.path"
) -> Iterator[tuple[Table, str | None]]:
    """Each file of the source as a table, with the split that it holds."""
    if not settings.path or not settings.path.startswith(HUB):
        for path, split in locate(settings, setting).items():
            yield _read_file(path, settings), split
        return
    parts = records.hub_records(settings.path.removeprefix(HUB), settings)
    if not any(map(split_named, parts)):
        raise UserError(f"{settings.path} has no train, dev or test split: {', '.join(parts)}.")
    for part, rows in parts.items():
        name = f"{settings.path} ({part})"
        if split := split_named(part):
            yield records.records_table(name, rows, "record", settings.columns), split
        else:
            log.warning("%s is left out: it is not train, dev or test.", name)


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
    check_size(path, path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return dailydialog.from_zip(path)
    if path.name in dailydialog.TEXT_FILES:
        return dailydialog.from_files(path)
    if _is_raw_iemocap(path):
        return iemocap.from_files(path)
    if suffix == ".parquet":
        rows = records.parquet_records(path)
        return records.records_table(str(path), rows, "row", settings.columns)
    if suffix in (".jsonl", ".ndjson"):
        lines = records.json_lines(path, read_text(path, settings.encoding))
        return records.records_table(str(path), lines, "line", settings.columns)
    if suffix == ".json":
        return _read_json(path, settings)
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
    document = records.parse_json(path, read_text(path, settings.encoding))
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
    return records.records_table(str(path), rows, "record", settings.columns)
