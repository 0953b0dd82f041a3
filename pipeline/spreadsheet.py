"""Write tables that people open in a spreadsheet, where text must not run as a formula."""

import csv
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from .storage import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
WIDE_COLUMNS = {"text": 90}

Rows = Iterable[Sequence[object]]


def write_sheet(path: Path, header: Sequence[str], rows: Rows) -> None:
    """An xlsx workbook or a CSV file, as the name says."""
    with replacing(path) as temporary:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(temporary, header, rows)
        else:
            _write_csv(temporary, chain([header], rows))


def _write_csv(path: Path, rows: Rows) -> None:
    """CSV has no cell types, so text that looks like a formula gets a leading apostrophe."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [f"'{c}" if isinstance(c, str) and c.startswith(FORMULA_STARTS) else c for c in row]
            for row in rows
        )


def _write_workbook(path: Path, header: Sequence[str], rows: Rows) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for number, name in enumerate(header, 1):
        sheet.column_dimensions[get_column_letter(number)].width = WIDE_COLUMNS.get(name, 15)

    def typed(value: object) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        # openpyxl takes a leading = for a formula. The prefix keeps it text when it is edited.
        cell.data_type, cell.quotePrefix = "s", value.startswith(FORMULA_STARTS)
        return cell

    for row in chain([header], rows):
        sheet.append([typed(value) for value in row])
    book.save(path)
