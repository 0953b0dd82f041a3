"""Check a table's rows and assemble them into dialogues. Every format passes through here."""

import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from operator import itemgetter
from pathlib import Path

from ..core.errors import UserError, did_you_mean
from .columns import USUAL_NAMES, extra_places, require_columns
from .dialogue import Dialogue, ExtraColumns, Turn
from .settings import Columns, SourceSettings
from .spans import Span, Spans
from .splits import split_named
from .table import Table, cell_text
from .text import MAX_UTTERANCE_CHARACTERS, clean_label, clean_name, clean_text

log = logging.getLogger(__name__)

# What exports put in an empty label cell. "none" is not here: it can be a real label.
NO_LABEL = {"", "na", "<na>", "nan", "null", "n/a", "#n/a"}
UNNAMED_SPEAKER = "Speaker"

# A turn's position, row number, speaker, text, label, index among the rows, and extra columns.
_Row = tuple[float, int, str, str, str | None, int, ExtraColumns]


@dataclass(slots=True)
class _Draft:
    rows: list[_Row] = field(default_factory=list)
    group: str | None = None


def assemble(
    table: Table, held: str | None, settings: SourceSettings, spans: Spans, training: bool = True
) -> list[Dialogue]:
    """`held` is the split that the whole table holds, if it is one."""
    found = require_columns(table, Columns() if table.standard else settings.columns)
    drafts: dict[tuple[str | None, str], _Draft] = {}
    speakers: Counter[str] = Counter()
    places = [found.get(role) for role in USUAL_NAMES]
    places += extra_places(table, settings.extra_columns, found.get("label"))
    width, stem = len(table.header), Path(table.name).stem
    blank: list[int] = []
    ordered, current = True, None
    for index, (number, cells) in enumerate(table.rows):
        try:
            name, turn, speaker, text, label, split, group, *extra = _cells(cells, places, width)
            text, gold = _utterance(text), _label(label, settings)
            if not text:
                if gold and training:
                    raise ValueError(f'the text is empty, but has the label "{gold}".')
                if any(str(cell).strip() for cell in cells):
                    blank.append(number)
                continue
            name = _filled(name, "dialogue") if "dialogue" in found else f"{stem}-{number}"
            speaker = _filled(speaker, "speaker") if "speaker" in found else UNNAMED_SPEAKER
            extras = tuple(zip(settings.extra_columns, map(_utterance, extra), strict=True))
            position = _position(turn) if "turn" in found else number
            draft = drafts.get(
                place := (held or (_split(split) if "split" in found else None), name)
            )
            if draft is None:
                draft = drafts[place] = _Draft()
            elif draft is not current or position < draft.rows[-1][0]:
                ordered = False
            if group := clean_label(group):
                if draft.group not in (None, group):
                    raise ValueError(
                        f'dialogue "{name}" is in groups "{draft.group}" and "{group}".'
                    )
                draft.group = group
        except ValueError as error:
            raise UserError(f"{table.name}, {table.unit} {number}: {error}") from error
        draft.rows.append((position, number, speaker, text, gold, index, extras))
        speakers[speaker] += 1
        current = draft
    if not drafts:
        raise UserError(f"{table.name} has no utterances.")
    if blank:
        log.warning(
            "%s: left out for having no text: %s %d%s.",
            table.name,
            table.unit,
            blank[0],
            f" and {len(blank) - 1} more" * (len(blank) > 1),
        )
    # "ann" and "Ann" are one speaker, under the commoner spelling.
    spelling = {name.casefold(): name for name, _ in reversed(speakers.most_common())}
    usual = {name: spelling[name.casefold()] for name in speakers}
    # Shuffled rows say nothing about the order of the dialogues, so their ids decide.
    keys = list(drafts) if ordered else sorted(drafts, key=lambda place: _natural(place[1]))
    dialogues = []
    for split_name, name in keys:
        draft = drafts.pop((split_name, name))
        rows = sorted(draft.rows, key=itemgetter(0))
        _check_turns(table, name, rows)
        if "dialogue" in found:
            numbers = [row[0] for row in rows] if split_name and "turn" in found else ()
            spans.add(name, Span(split_name, table.name, draft.rows[0][1], numbers))
        turns = tuple(
            Turn(usual[who], text, gold, extras) for _, _, who, text, gold, _, extras in rows
        )
        dialogues.append(Dialogue(name, turns, split_name, draft.group, tuple(r[5] for r in rows)))
    return dialogues


def _cells(cells: Sequence[object], places: list[int | None], width: int) -> list[str]:
    count = len(cells)
    if count > width and any(str(cell).strip() for cell in cells[width:]):
        raise ValueError(
            f"{count} cells under {width} column names. Put text that holds the separator in "
            "double quotes."
        )
    return ["" if place is None or place >= count else cell_text(cells[place]) for place in places]


def _utterance(cell: str) -> str:
    if len(cell) > MAX_UTTERANCE_CHARACTERS:
        raise ValueError(
            f"the text has {len(cell):,} characters, and the limit is {MAX_UTTERANCE_CHARACTERS:,}."
        )
    return clean_text(cell)


def _filled(cell: str, role: str) -> str:
    if name := clean_name(cell):
        return name
    raise ValueError(f"the {role} is empty. Fill it in on every row.")


def _label(cell: str, settings: SourceSettings) -> str | None:
    label, declared = clean_label(cell), settings.labels
    label = settings.label_map.get(label, label) or ""
    if declared and label in declared:
        return label
    if label in NO_LABEL:
        return None
    if declared:
        raise ValueError(
            f'label "{label}" is not one of {", ".join(declared)}.{did_you_mean(label, declared)}'
        )
    return label


def _position(cell: str) -> float:
    """A turn is a number or a time."""
    try:
        position = float(cell)
    except ValueError:
        try:
            moment = datetime.fromisoformat(cell.strip())
            position = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            position = math.nan
    if not math.isfinite(position):
        raise ValueError(
            f'turn "{cell}" is neither a number nor a time such as 2025-01-31 14:05:00. '
            "To take the rows in the file's order, set data.columns.turn=none."
        )
    return position


def _split(cell: str) -> str:
    if split := split_named(clean_label(cell)):
        return split
    raise ValueError(
        f'split "{cell}" is not train, dev or test. To ignore the column, set '
        "data.columns.split=none."
    )


def _check_turns(table: Table, name: str, rows: list[_Row]) -> None:
    for before, row in pairwise(rows):
        if before[0] == row[0]:
            raise UserError(
                f'{table.name}, {table.unit} {row[1]}: dialogue "{name}" already has turn '
                f"{row[0]:.15g}, in {table.unit} {before[1]}."
            )


def _natural(name: str) -> list[tuple[int, str]]:
    """Sorts "c2" before "c10"."""
    return [(len(part) * part.isdigit(), part) for part in re.split(r"(\d+)", name)]
