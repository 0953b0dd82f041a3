"""Read a new file as the model's training data was read, where it has the same columns."""

import logging

from ..data.columns import ABSENT, WHOLE_FILE, key
from ..data.settings import Columns, Reading, SourceSettings
from ..data.source import read_tables

log = logging.getLogger(__name__)


def as_in_training(given: SourceSettings, reading: Reading | None) -> SourceSettings:
    """Fill in the settings that the user left out with those of training, where they fit."""
    if not reading:
        return given
    chosen = given.columns.model_dump(exclude_none=True)
    known = reading.columns.model_dump(exclude_none=True, exclude={"group", *chosen})
    if named := {
        role: name for role, name in known.items() if key(name) not in (ABSENT, WHOLE_FILE)
    }:
        trial = given.model_copy(update={"columns": Columns(**known, **chosen)})
        table, _ = next(read_tables(trial))
        header = set(map(key, table.header))
        lacking = {role for role, name in named.items() if key(name) not in header}
        if lacking - {"label", "split"}:
            # In a file of another layout, that training had no such column says nothing.
            known = named
        known = {role: name for role, name in known.items() if role not in lacking}
    if known:
        log.info("Columns, as in training: %s", ", ".join(f"{r}={n}" for r, n in known.items()))
    changes = {
        "columns": Columns(**known, **chosen),
        "label_map": reading.label_map | given.label_map,
        "extra_columns": reading.extra_columns,
    }
    return given.model_copy(update=changes)
