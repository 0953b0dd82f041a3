"""CSV, TSV and workbooks: find the table among titles and notes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, pairwise
from pathlib import Path

from ...core.errors import UserError
from ..columns import recognise
from ..settings import Columns, SourceSettings
from ..table import JOIN, Row, Table
from ..text import MAX_UTTERANCE_CHARACTERS, lines, read_text
from .workbooks import WORKBOOKS, read_workbook

SEPARATORS = ",;\t|"
HEAD_ROWS, SAMPLE_ROWS = 50, 1000
HEAD_CHARACTERS = 100_000

Head = Sequence[Sequence[object]]


def read_sheet(path: Path, settings: SourceSettings) -> Table:
    if path.suffix.lower() in WORKBOOKS:
        return _read_workbook(path, settings)
    return text_table(path, read_text(path, settings.encoding), settings)


def has_known_header(text: str, columns: Columns) -> bool:
    first = (list(islice(_parse(text[:HEAD_CHARACTERS], mark, False), 5)) for mark in SEPARATORS)
    return any(
        len(recognise([cell[:100] for cell in row], columns)) >= 2 for rows in first for row in rows
    )


def text_table(path: Path, text: str, settings: SourceSettings) -> Table:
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
    return _table(str(path), rows, settings.columns)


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
    sheets, refusal = read_workbook(path, settings.sheet)
    fits = {name: _likeness(cells[:HEAD_ROWS], settings.columns) for name, cells in sheets.items()}
    if refusal and not any(known >= 3 for known, *_ in fits.values()):
        raise refusal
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
    return _table(str(path), enumerate(sheets[best], 1), settings.columns)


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
    full = (usual or [(1, 0)])[0][0]
    # A header may leave one cell blank, as pandas does over its index.
    gaps = [full > 3 or (len(row) > 2 and not str(row[0]).strip()) for row in head]
    index = next((i for i, count in enumerate(filled) if count + gaps[i] >= full), 0)
    return (known[index] if head else 0), index


def _likeness(head: Head, columns: Columns) -> tuple[int, int, int]:
    """How much rows look like a table of turns: known names, then many rows of one width."""
    widths = Counter(len(row) for row in head if _filled(row) > 1)
    width, count = (widths.most_common(1) or [(0, 0)])[0]
    return _header_row(head, columns)[0], count, width


def _table(name: str, rows: Iterator[Row], columns: Columns) -> Table:
    first = list(islice(rows, SAMPLE_ROWS))
    head = [cells for _, cells in first]
    if not any(map(_filled, head)):
        raise UserError(f"{name} is empty.")
    known, index = _header_row(head[:HEAD_ROWS], columns)
    header = [str(cell) for cell in head[index]]
    sample = [row for row in head[index + 1 :] if row != header]
    if known < 2 and any(
        a == b and a.strip() for row in sample for a, b in zip(header, row, strict=False)
    ):
        raise UserError(
            f"{name} has no header: its first row looks like a turn. Add a first row that names "
            "the columns, such as speaker, text and label."
        )
    # Files that were joined end to end repeat their header, perhaps with a byte-order mark.
    marked = [f"\ufeff{header[0]}", *header[1:]]
    body: Iterable[Row] = (
        (number, JOIN if cells in (header, marked) else cells)
        for number, cells in chain(first[index + 1 :], rows)
    )
    if _has_blocks(header, sample, columns):
        return Table(name, ["dialogue_id", *header], _numbered_blocks(body))
    return Table(name, header, body)


def _has_blocks(header: list[str], sample: Head, columns: Columns) -> bool:
    """Whether blank rows part the dialogues, and no column could."""
    found = recognise(header, columns)
    blocks = [
        list(rows) for filled, rows in groupby(sample, lambda row: _filled(row) > 0) if filled
    ]
    pairs = [pair for block in blocks for pair in pairwise(block)]
    if columns.dialogue or "dialogue" in found or len(blocks) < 2 or 2 * len(pairs) < len(blocks):
        return False
    others = set(range(len(header))) - set(found.values())
    return not any(
        2 * sum(_filled(a[n : n + 1]) and a[n : n + 1] == b[n : n + 1] for a, b in pairs)
        > len(pairs)
        for n in others
    )


def _numbered_blocks(rows: Iterable[Row]) -> Iterator[Row]:
    block = 0
    for filled, some in groupby(rows, lambda row: _filled(row[1]) > 0):
        block += filled
        yield from ((number, [block, *cells]) for number, cells in some if filled)
