"""Read a new file as the model's training data was read, where it has the same columns."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..core.errors import UserError
from ..data.columns import ABSENT, WHOLE_FILE, holds_predictions, key
from ..data.settings import Columns, Reading, SourceSettings
from ..data.source import read_tables
from ..models.finding import find_model
from ..models.manifest import Manifest
from ..models.registry import read_model
from ..recipes.files import Values, parse_overrides, source_settings

log = logging.getLogger(__name__)


def as_in_training(
    given: SourceSettings, reading: Reading | None, header: Sequence[str] = ()
) -> SourceSettings:
    """Fill in the settings that the user left out with those of training, where they fit.

    Without a `header`, the file is opened for its own.
    """
    if given.extra_columns:
        raise UserError("data.extra_columns is for training. A model remembers its own.")
    if not reading:
        return given
    chosen = given.columns.model_dump(exclude_none=True)
    known = reading.columns.model_dump(exclude_none=True, exclude={"group", *chosen})
    if named := {
        role: name for role, name in known.items() if key(name) not in (ABSENT, WHOLE_FILE)
    }:
        trial = given.model_copy(update={"columns": Columns(**known, **chosen)})
        header = header or next(read_tables(trial))[0].header
        keys = set(map(key, header)) - ({"label"} if holds_predictions(header) else set())
        lacking = {role for role, name in named.items() if key(name) not in keys}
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
        "speakers": (given if "speakers" in given.model_fields_set else reading).speakers,
    }
    return given.model_copy(update=changes)


@dataclass(frozen=True)
class Job:
    """A command that puts a model to a file: where the model is, and the settings of each."""

    folder: Path
    manifest: Manifest
    data: SourceSettings
    changes: Values  # for the recogniser

    @classmethod
    def of(cls, model: str, source: str, overrides: Sequence[str]) -> Self:
        data_keys = [override for override in overrides if override.startswith("data.")]
        given = source_settings(source, data_keys)
        changes = parse_overrides([override for override in overrides if override not in data_keys])
        folder = find_model(model)
        _, manifest = read_model(folder)
        return cls(folder, manifest, as_in_training(given, manifest.reading), changes)
