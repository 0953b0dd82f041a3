"""Difficulties that the user has worked out, in a table like the run's own curriculum.csv."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import UserError
from ..data.columns import key
from ..data.readers.sheets import read_sheet
from ..data.settings import SourceSettings
from ..data.table import cell_text
from ..data.text import clean_name

# Much of the world saves 0.25 as 0,25. A comma that could part thousands, as in 1,250, is refused.
DECIMAL_COMMA = re.compile(r"(?![+-]?[1-9]\d{0,2},\d{3}$)[+-]?\d+,\d+")


def read_difficulties(path: Path, ids: Sequence[str]) -> list[float]:
    """The difficulty of each of these dialogues. The table may have others too."""
    table, found = read_sheet(path, SourceSettings()), dict[str, float]()
    header, wanted = list(map(key, table.header)), set(ids)
    if header.count("dialogueid") != 1 or header.count("difficulty") != 1:
        raise UserError(f'{path} needs one column "dialogue_id" and one column "difficulty".')
    for number, cells in table.rows:
        texts = [clean_name(cell_text(cell)) for cell in cells]
        row = dict(zip(header, texts, strict=False))
        # An id that looks like a formula has an apostrophe before it in curriculum.csv.
        name, text = (
            re.sub("^'(?=[=+@-])", "", row.get("dialogueid", "")),
            row.get("difficulty", ""),
        )
        if name not in wanted:
            continue
        try:
            value = float(text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text)
        except ValueError:
            value = math.nan
        if any(texts[len(header) :]):
            raise UserError(f"{path}, row {number} has more cells than the header.")
        if not math.isfinite(value):
            raise UserError(f'{path}, row {number}: "{text}" is not a number such as 0.25.')
        if found.setdefault(name, value) != value:
            raise UserError(f'{path}, row {number}: dialogue "{name}" has two difficulties.')
    if missing := [name for name in ids if name not in found]:
        raise UserError(f'{path} lacks {len(missing)} training dialogues, such as "{missing[0]}".')
    return [found[name] for name in ids]
