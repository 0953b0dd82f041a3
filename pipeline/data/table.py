"""The shape that every reader delivers: a header, and numbered rows of cells."""

import datetime
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Row = tuple[int | str, Sequence[object]]  # where it is, such as 12 or "3, message 2", and its cells
# The cells of a row that stands where one export ends and another begins.
JOIN: Sequence[object] = range(0)
# In an object that stands for a text or for a person, the fields that hold it, best first.
INNER = "text value body content parts display_name name username email role id".split()  # noqa: SIM905


@dataclass(frozen=True)
class Table:
    name: str  # the file, as messages call it
    header: Sequence[str]
    rows: Iterable[Row]  # can be gone through once
    unit: str = "row"  # what a row's number counts
    standard: bool = False  # a benchmark's reader has named the columns, so no mapping applies
    id_prefix: str = ""  # for one of several files, whose ids are each its own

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
    if isinstance(cell, dict) and (inner := [cell[name] for name in INNER if name in cell]):
        return next(filter(None, map(cell_text, inner)), "")
    if isinstance(cell, list) and all(isinstance(part, str | dict) for part in cell):
        # Parts with a style of their own run on. Other parts are paragraphs, or pictures.
        texts = [part if isinstance(part, str) else part.get("text") for part in cell]
        styled = any(
            p.get("text") and "text" not in str(p.get("type", "text"))
            for p in cell
            if isinstance(p, dict)
        )
        runs_on = styled or len(set(map(type, cell))) > 1
        return ("" if runs_on else "\n").join(cell_text(text) for text in texts if text)
    raise ValueError(f"expected text or a number, found {str(cell)[:60]}")
