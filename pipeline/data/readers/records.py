"""JSON, JSON Lines, Parquet and Hugging Face datasets: a record is a turn or a whole chat."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from ...core.errors import UserError
from ..columns import USUAL_NAMES, key, recognise
from ..settings import Columns, SourceSettings
from ..table import JOIN, Row, Table
from ..text import check_size, lines
from .chats import TURN_LISTS, Chats, Record, is_list_of

MAX_NESTING = 200  # pydantic-core's limit


def parse_json(place: object, text: str) -> Any:
    if not text.strip():
        raise UserError(f"{place} is empty.")
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        if "recursion" in str(error):
            raise UserError(f"{place}: nested deeper than the limit of {MAX_NESTING}.") from error
        raise UserError(f"{place}: not valid JSON: {error}.") from error


def json_lines(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each value with its line number."""
    for number, line in enumerate(lines(text), 1):
        if line.strip():
            yield number, parse_json(f"{path}, line {number}", line)


def json_records(document: Any) -> Iterable[tuple[int | str, Any]]:
    """A document's records: its list, the rows of one of pandas' layouts, or itself."""
    if isinstance(document, dict):
        values = list(document.values())
        if is_list_of(document.get("columns"), str) and is_list_of(document.get("data"), list):
            document = [
                dict(zip(document["columns"], row, strict=False)) for row in document["data"]
            ]
        elif is_list_of(values, dict) and all(
            name.isdigit() for column in values for name in column
        ):
            rows = dict.fromkeys(row for column in values for row in column)
            document = [
                {name: column.get(row) for name, column in document.items()} for row in rows
            ]
        elif (
            is_list_of(values, dict)
            and all(map(str.isdigit, document))
            and not any(list in map(type, row.values()) for row in values)
        ):
            document = values
        elif (
            is_list_of(values, list)
            and len(set(map(len, values))) == 1
            and not is_list_of(values[0], dict)
            and "dialogue"
            in recognise([name for name in document if key(name) not in TURN_LISTS], Columns())
        ):
            document = [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return enumerate(document, 1) if isinstance(document, list) else [("", document)]


def parquet_records(path: Path) -> Iterator[tuple[int, Any]]:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(f"{path}, unpacked,", sum(group.total_byte_size for group in groups))
        yield from enumerate((row for b in file.iter_batches() for row in b.to_pylist()), 1)
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} is not a readable Parquet file: {error}") from error


def hub_records(name: str, settings: SourceSettings) -> dict[str, Iterator[tuple[int, Any]]]:
    """The records of each of a dataset's splits, with class numbers turned into their names."""
    import datasets

    def named(value: Any, feature: Any) -> Any:
        if isinstance(feature, datasets.ClassLabel):
            return None if value is None or value < 0 else feature.int2str(value)
        if isinstance(value, list):
            return [named(item, getattr(feature, "feature", None)) for item in value]
        if isinstance(value, dict) and isinstance(feature, dict):
            return {field: named(item, feature.get(field)) for field, item in value.items()}
        return value

    def records(part: Any) -> Iterator[tuple[int, Any]]:
        features = part.features
        return enumerate((named(record, features) for record in part), 1)

    try:
        parts = datasets.load_dataset(name, settings.subset, revision=settings.revision)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise UserError(f'Cannot load the dataset "{name}": {error}') from error
    return {str(split): records(part) for split, part in parts.items()}


def unfolded(
    name: str, records: Iterable[tuple[int | str, Any]], unit: str, settings: SourceSettings
) -> Iterator[tuple[int | str, Record | None]]:
    """Each turn with its place. None stands between two chats that times do not keep apart."""
    chats = Chats(settings)
    for number, record in records:
        try:
            for place, turns in chats.conversations(record, number):
                if place and chats.timed:
                    yield number, None
                for index, turn in enumerate(turns, 1):
                    yield f"{number or 1}, {place} {index}" if place else number or 1, turn
        except ValueError as error:
            raise UserError(f"{name}, {unit} {number or 1}: {error}") from error


def records_table(
    name: str, records: Iterable[tuple[int | str, Any]], unit: str, settings: SourceSettings
) -> Table:
    return table_of(name, unfolded(name, records, unit, settings), unit, settings.columns)


def table_of(
    name: str, turns: Iterable[tuple[int | str, Record | None]], unit: str, columns: Columns
) -> Table:
    header: list[str] = []
    places: dict[str, int] = {}  # by each spelling of a field
    rows: list[Row] = []
    roles = {*chain(*USUAL_NAMES.values()), *(key(name) for _, name in columns if name)}
    for number, turn in turns:
        if turn is None:
            rows.append((number, JOIN))
            continue
        for field in turn:
            if field not in places:
                # Only a role's name may be spelt in several ways, and not in one record.
                same = (
                    place
                    for place, other in enumerate(header)
                    if key(other) == key(field) and other not in turn
                )
                places[field] = next(same, len(header)) if key(field) in roles else len(header)
                if places[field] == len(header):
                    header.append(field)
        cells: list[object] = [None] * len(header)
        for field, value in turn.items():
            cells[places[field]] = value
        rows.append((number, cells))
    if not rows:
        raise UserError(f"{name} is empty.")
    # Handed over row by row, so that a large file is not held twice.
    rows.reverse()
    return Table(name, header, (rows.pop() for _ in range(len(rows))), unit)
