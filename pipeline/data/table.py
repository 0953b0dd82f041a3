"""The shape that every reader delivers: a header, and numbered rows of cells."""

import datetime
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Row = tuple[int, Sequence[object]]


@dataclass(frozen=True)
class Table:
    name: str  # the file, as messages call it
    header: Sequence[str]
    rows: Iterable[Row]  # can be gone through once
    unit: str = "row"  # what a row's number counts
    standard: bool = False  # a benchmark's reader has named the columns, so no mapping applies

    @classmethod
    def of_turns(cls, name: object, rows: Iterable[Row], unit: str) -> "Table":
        """For a benchmark's reader, whose cells are dialogue, turn, speaker, text and label."""
        return cls(str(name), ("dialogue", "turn", "speaker", "text", "label"), rows, unit, True)


def cell_text(cell: object) -> str:
    """A cell as its writer saw it. Workbooks store the id 12 as 12.0, and pandas a gap as NaN."""
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, int | float | datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    if isinstance(cell, list) and cell and all(isinstance(p, dict) and "type" in p for p in cell):
        # A chat message's content may be typed parts, of which the texts count.
        return "\n".join(str(part["text"]) for part in cell if part.get("text"))
    raise ValueError(f"expected text or a number, found {str(cell)[:60]}")
