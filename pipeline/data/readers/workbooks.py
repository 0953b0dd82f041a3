"""The cells of an xlsx, xls or ods workbook, without running out of memory on a stray one."""

import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring

from python_calamine import CalamineError, CalamineWorkbook

from ...core.errors import UserError, did_you_mean
from ..text import open_archive

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# calamine holds every cell of the rectangle around a sheet's contents, empty or not.
FREE_CELLS, EMPTY_PER_FILLED = 5_000_000, 20
XLSX_CELL = re.compile(rb"""<(?:\w+:)?c [^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")
ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^<>]*)?/?>")

Cells = list[list[object]]
Extent = tuple[int, int, int]  # rows, columns and filled cells


def read_workbook(path: Path, sheet: str | None) -> tuple[dict[str, Cells], UserError | None]:
    """The sheets that can be read, and the reason if one cannot."""
    is_ods = path.suffix.lower() == ".ods"
    try:
        extents = {} if path.suffix.lower() == ".xls" else _extents(path)
        sparse = {
            name: UserError(
                f'{path}: sheet "{name}" has a stray cell, as far out as row {rows:,} and column '
                f"{columns:,}. Delete it, or copy the table to a new workbook."
            )
            for name, (rows, columns, filled) in extents.items()
            if rows * columns > FREE_CELLS + EMPTY_PER_FILLED * filled
        }
        if sparse and is_ods:  # of which every sheet is loaded at once
            raise next(iter(sparse.values()))
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if sheet and sheet not in names:
                raise UserError(
                    f'{path} has no sheet "{sheet}", only {", ".join(names)}.'
                    + did_you_mean(sheet, names)
                )
            wanted = [sheet] if sheet else names
            sheets = {
                name: _sheet_cells(
                    book.get_sheet_by_name(name, load_merged_cells=not is_ods), is_ods
                )
                for name in wanted
                if name not in sparse
            }
    except (CalamineError, ParseError, KeyError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not a readable workbook: {error}") from error
    return sheets, next((sparse[name] for name in wanted if name in sparse), None)


def _extents(path: Path) -> dict[str, Extent]:
    with open_archive(path) as archive:
        if path.suffix.lower() == ".ods":
            return _ods_extents(archive.read("content.xml"))
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        files = {
            link.get("Id"): link.get("Target", "").lstrip("/").removeprefix("xl/") for link in links
        }
        return {
            sheet.attrib["name"]: _xlsx_extent(archive.read(f"xl/{files[link]}"))
            for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
            for name, link in sheet.attrib.items()
            if name.endswith("}id")
        }


def _xlsx_extent(xml: bytes) -> Extent:
    letters, rows, filled = set(), 0, 0
    for cell in XLSX_CELL.finditer(xml):
        letters.add(cell[1])
        rows, filled = max(rows, int(cell[2])), filled + 1
    columns = (sum((c - 64) * 26**n for n, c in enumerate(reversed(name))) for name in letters)
    return rows, max(columns, default=0), filled


def _ods_extents(xml: bytes) -> dict[str, Extent]:
    extents, name, row, column = dict[str, Extent](), "", 0, 0
    for tag in ODS_TAG.finditer(xml):
        attributes = tag[2] or b""
        repeats = int((re.findall(rb'-repeated="(\d+)"', attributes) or [1])[0])
        if tag[1] == b"table":
            name, row = b"".join(re.findall(rb'table:name="([^"]*)"', attributes)).decode(), 0
        elif tag[1] == b"table-row":
            row, column = row + repeats, 0
        else:
            column += repeats
            if b"value-type" in attributes:
                _, columns, filled = extents.get(name, (0, 0, 0))
                extents[name] = row, max(columns, column), filled + 1
    return extents


def _sheet_cells(sheet: Any, is_ods: bool) -> Cells:
    """A sheet's cells, with a cell that is merged down several rows repeated in each."""
    cells: Cells = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in () if is_ods else sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells
