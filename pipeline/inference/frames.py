"""A pandas DataFrame goes through the same reading and the same output columns as a file."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..data.dialogue import Passage, Speakers
from ..data.settings import SourceSettings
from ..data.table import Table
from ..models.manifest import Manifest
from ..recipes.files import dotted, partial_recipe, require_reading_only
from .messages import Recognition
from .output import added_cells, added_names, column_names
from .reading import as_in_training
from .row_store import RowStore

NAME = "the DataFrame"


def is_frame(value: object) -> bool:
    """Whoever has a DataFrame has imported pandas, so nobody else waits for that."""
    pandas = sys.modules.get("pandas")
    return bool(pandas and isinstance(value, pandas.DataFrame))


def frame_table(frame: Any) -> Table:
    """Named levels of the index count as further columns. Rows are numbered from 0, as by iloc."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [frame.iloc[:, place] for place in range(frame.shape[1])]
    columns += [frame.index.get_level_values(name).to_series() for name in levels]
    cells = [
        [None if gap else _plain(cell) for cell, gap in zip(c.tolist(), c.isna(), strict=True)]
        for c in columns
    ]
    return Table(
        NAME, list(map(str, [*frame.columns, *levels])), enumerate(zip(*cells, strict=True))
    )


def _plain(cell: Any) -> object:
    return cell.tolist() if hasattr(cell, "tolist") else cell  # NumPy's scalars and arrays


def frame_settings(
    frame: Any, settings: Mapping[str, Any], manifest: Manifest, speakers: Speakers
) -> SourceSettings:
    given = require_reading_only(
        partial_recipe(dotted({"data.speakers": speakers, **settings}, Path()), ("data",)).data
    )
    return as_in_training(given, manifest.reading, frame_table(frame.head(0)).header)


def predict_frame(
    frame: Any,
    data: SourceSettings,
    manifest: Manifest,
    label: Callable[[Sequence[Passage], bool], Iterable[Recognition]],
    explain: bool,
) -> Any:
    """The frame with a spreadsheet's added columns. They are empty in a row that gets no label."""
    import pandas

    if frame.columns.nlevels > 1:
        raise UserError(f"The columns of {NAME} have several levels. Flatten them first.")
    with closing(RowStore(data, [(frame_table(frame), None)])) as store:
        store.add_results(label(list(store.passages()), explain))
        names = added_names(store, manifest, explain)
        rows = [
            added_cells(result, store, manifest, explain) for *_, result in store.in_file_order()
        ]
        own = column_names(store.parts[0], names)
    kept = [old if str(old) == new else new for old, new in zip(frame.columns, own, strict=False)]
    added = pandas.DataFrame(rows, columns=names)
    return frame.set_axis(kept, axis=1).assign(**{name: added[name].array for name in names})
