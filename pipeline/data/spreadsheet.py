"""Write tables that people open in a spreadsheet, where text must not run as a formula."""

import csv
import datetime
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from pydantic_core import to_json

from ..core.errors import UserError
from ..core.storage import replacing, write_jsonl
from .table import cell_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?%?|-", re.IGNORECASE)
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
WORKBOOK_ROWS, WORKBOOK_CELL = 1_048_576, 32_767
WIDE_COLUMNS = {"text": 90}

Rows = Iterable[Sequence[object]]
Choices = dict[str, Sequence[str]]  # by column, what a workbook offers in a drop-down list


def check_fits(path: Path, rows: int, longest_cell: int) -> None:
    """openpyxl would cut a longer cell short without a word."""
    if path.suffix.lower() == ".xlsx" and (rows > WORKBOOK_ROWS or longest_cell > WORKBOOK_CELL):
        raise UserError(
            f"{path}: a workbook holds {WORKBOOK_ROWS:,} rows and {WORKBOOK_CELL:,} characters a "
            f"cell, and this has {rows:,} and {longest_cell:,}. Write .csv or .jsonl."
        )


def write_sheet(
    path: Path, header: Sequence[str], rows: Rows, choices: Choices | None = None
) -> None:
    """An xlsx workbook or a CSV file, as the name says."""
    rows = ([_flat(cell) for cell in row] for row in rows)
    with replacing(path) as temporary:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(temporary, header, rows, choices or {})
        else:
            _write_csv(temporary, chain([header], rows))


def write_table(path: Path, rows: Sequence[dict[str, object]]) -> None:
    """Rows that all have the same keys, as a spreadsheet or else as JSON Lines."""
    if path.suffix.lower() in (".csv", ".xlsx"):
        write_sheet(path, list(rows[0]) if rows else [], (list(row.values()) for row in rows))
    else:
        write_jsonl(path, rows)


def _flat(cell: object) -> object:
    """What a cell has no type for becomes text: lists, zoned times, and very long ids."""
    if isinstance(cell, list | dict):
        return to_json(cell).decode()
    zoned = isinstance(cell, datetime.datetime | datetime.time) and cell.tzinfo
    if zoned or (isinstance(cell, int) and abs(cell) >= 10**15):
        return str(cell)
    return None if cell != cell else cell  # NaN


def _write_csv(path: Path, rows: Rows) -> None:
    """CSV has no cell types, so text that looks like a formula gets a leading apostrophe."""

    def guarded(cell: object) -> str:
        text = cell_text(cell)
        return (
            f"'{text}" if text.startswith(FORMULA_STARTS) and not NUMBER.fullmatch(text) else text
        )

    with path.open("w", encoding="utf-8", newline="") as file:
        usual = csv.writer(file, lineterminator="\n")
        quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in rows:
            cells = list(map(guarded, row))
            # csv leaves a lone carriage return unquoted, and readers end the row there.
            (quoting if "\r" in "".join(cells) else usual).writerow(cells)


def unguarded(cell: str) -> str:
    """A CSV cell without the apostrophe that kept it from being a formula, to compare it by."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell


def _write_workbook(path: Path, header: Sequence[str], rows: Rows, choices: Choices) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for number, name in enumerate(header, 1):
        sheet.column_dimensions[get_column_letter(number)].width = WIDE_COLUMNS.get(name, 15)
        listed = ",".join(options := choices.get(name, ()))
        # Excel's own limits on such a list.
        if options and len(listed) <= 255 and not re.search('[,"]', "".join(options)):
            rule = DataValidation(type="list", formula1=f'"{listed}"', allow_blank=True)
            rule.add(f"{get_column_letter(number)}2:{get_column_letter(number)}{WORKBOOK_ROWS}")
            sheet.data_validations.append(rule)

    def typed(value: object) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, NOT_IN_XML.sub(" ", value))
        # openpyxl takes a leading = for a formula. The prefix keeps it text when it is edited.
        cell.data_type, cell.quotePrefix = "s", value.startswith(FORMULA_STARTS)
        return cell

    for row in chain([header], rows):
        sheet.append([typed(value) for value in row])
    book.save(path)
