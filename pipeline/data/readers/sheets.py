"""CSV, TSV and xlsx: find the table among titles and notes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from ...core.errors import UserError, did_you_mean
from ..columns import recognise
from ..settings import Columns, SourceSettings
from ..table import Row, Table
from ..text import MAX_UTTERANCE_CHARACTERS, lines, open_archive, read_text

SEPARATORS = ",;\t|"
HEAD_ROWS = 50
HEAD_CHARACTERS = 100_000

Head = Sequence[Sequence[object]]


def read_sheet(path: Path, settings: SourceSettings) -> Table:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook(path, settings)
    text = read_text(path, settings.encoding)
    heads = {
        separator: list(islice(_parse(text[:HEAD_CHARACTERS], separator, False), HEAD_ROWS))
        for separator in SEPARATORS
    }
    separator = max(heads, key=lambda separator: _likeness(heads[separator], settings.columns))
    head = heads[separator]
    plain = separator == "\t" and _is_unquoted(text, _header_row(head, settings.columns)[1])
    if plain:
        rows: Iterator[Row] = enumerate((line.split("\t") for line in lines(text)), 1)
    else:
        rows = _csv_rows(path, _without_spaces_after_quotes(text, separator), separator)
    return _table(str(path), head, rows, settings.columns)


def _is_unquoted(text: str, header: int) -> bool:
    """Whether quotes in a TSV are just text: some cell leaves one open, yet every row is whole."""
    if not re.search(r'(?m)(^|\t) *"(?!([^"\t\n]|"")*+" *(\t|\r|$))', text):
        return False
    return len({line.count("\t") for line in lines(text)[header:] if line.strip()}) == 1


def _without_spaces_after_quotes(text: str, separator: str) -> str:
    mark = re.escape(separator)
    if not re.search(rf'(?m)" +({mark}|\r|$)', text):
        return text
    return re.sub(rf'(?m)((?:^|{mark}) *"(?:[^"]++|"")*+") *(?={mark}|\r|$)', r"\1", text)


def _parse(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    file = io.StringIO(text, newline="")
    return csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)


def _csv_rows(path: Path, text: str, separator: str) -> Iterator[Row]:
    """Strictly, since a lenient reader lets one stray quote swallow the rows after it."""
    number = 0
    try:
        for number, cells in enumerate(_parse(text, separator, True), 1):
            yield number, cells
    except csv.Error as error:
        cause = "a double quote is out of place"
        if "field limit" in str(error):
            cause = (
                f"a cell is over the limit of {MAX_UTTERANCE_CHARACTERS:,} characters, or {cause}"
            )
        raise UserError(
            f"{path}, row {number + 1}: {cause}. A cell that begins with a quote must end with "
            "one, and quotes inside it are doubled."
        ) from error


def _read_workbook(path: Path, settings: SourceSettings) -> Table:
    open_archive(path).close()
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if settings.sheet and settings.sheet not in names:
                raise UserError(
                    f'{path} has no sheet "{settings.sheet}", only {", ".join(names)}.'
                    + did_you_mean(settings.sheet, names)
                )
            wanted = [settings.sheet] if settings.sheet else names
            sheets = {
                name: _sheet_cells(book.get_sheet_by_name(name, load_merged_cells=True))
                for name in wanted
            }
    except CalamineError as error:
        raise UserError(f"{path} is not a readable workbook: {error}") from error
    fits = {name: _likeness(cells[:HEAD_ROWS], settings.columns) for name, cells in sheets.items()}
    best = max(fits, key=fits.__getitem__)
    headers = {
        name: cells[_header_row(cells[:HEAD_ROWS], settings.columns)[1]]
        for name, cells in sheets.items()
        if cells
    }
    rivals = [n for n in headers if headers[n] == headers.get(best) or fits[n][0] >= 3]
    if len(rivals) > 1:
        raise UserError(
            f"{path} has conversations on several sheets: {', '.join(rivals)}. "
            "Choose one with data.sheet=NAME, or put them on one sheet."
        )
    cells = sheets[best]
    return _table(str(path), cells[:HEAD_ROWS], enumerate(cells, 1), settings.columns)


def _sheet_cells(sheet: Any) -> list[list[object]]:
    """A sheet's cells, with a cell that is merged down several rows repeated in each."""
    cells: list[list[object]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _filled(cells: Sequence[object]) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _header_row(head: Head, columns: Columns) -> tuple[int, int]:
    """How many roles the header names, and its index.

    It is the first row with the most known names or, failing that, the first full one.
    """
    known = [len(recognise([str(cell)[:100] for cell in row], columns)) for row in head]
    if max(known, default=0) >= 3:
        return max(known), known.index(max(known))
    filled = [_filled(row) for row in head]
    usual = Counter(count for count in filled if count > 1).most_common(1)
    index = next((i for i, count in enumerate(filled) if count >= (usual or [(1, 0)])[0][0]), 0)
    return (known[index] if head else 0), index


def _likeness(head: Head, columns: Columns) -> tuple[int, int, int]:
    """How much rows look like a table of turns: known names, then many rows of one width."""
    widths = Counter(len(row) for row in head if _filled(row) > 1)
    width, count = (widths.most_common(1) or [(0, 0)])[0]
    return _header_row(head, columns)[0], count, width


def _table(name: str, head: Head, rows: Iterator[Row], columns: Columns) -> Table:
    if not any(map(_filled, head)):
        raise UserError(f"{name} is empty.")
    _, index = _header_row(head, columns)
    header = [str(cell) for cell in head[index]]
    # Files that were joined end to end repeat their header.
    body = (row for row in islice(rows, index + 1, None) if row[1] != header)
    return Table(name, header, body)
