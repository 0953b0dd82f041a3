"""Go through a table's rows: check each, mend what is safe to mend, and gather them by dialogue."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..core.errors import UserError, did_you_mean
from .columns import USUAL_NAMES, WHOLE_FILE, extra_places, key, require_columns
from .dialogue import ExtraColumns, is_among
from .settings import Columns, SourceSettings
from .splits import split_named
from .table import JOIN, Table, cell_text
from .text import MAX_UTTERANCE_CHARACTERS, clean_label, clean_name, clean_text, plain_number
from .times import Position, is_time, read_position

log = logging.getLogger(__name__)

# What exports put in an empty label cell. "none" is not here: it can be a real label.
NO_LABEL = {"", "na", "<na>", "nan", "null", "n/a", "#n/a"}
UNNAMED_SPEAKER, UNKNOWN_SPEAKER = "Speaker", "Unknown"
MOST_MENDED = 0.2  # of the rows. Past that share, the column is probably the wrong one
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d", re.IGNORECASE)
TOTAL = re.compile(r"(grand |sub)?totals?|totale?|sum(me|a)?|gesamt\w*|count|итого|[合总][计計]")
VAGUE = ("time", "sent", "created")  # in these columns a small number may be a duration or a flag


class Line(NamedTuple):
    position: Position | None
    number: int | str
    speaker: str
    text: str
    label: str | None
    row: int  # its index among the table's rows
    columns: ExtraColumns


@dataclass(slots=True)
class Draft:
    split: str | None
    name: str
    lines: list[Line] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # in `lines`, of each unbroken run of rows
    group: str | None = None


class Drafts:
    """`held` is the split that the whole table holds, if it is one."""

    def __init__(
        self, table: Table, held: str | None, settings: SourceSettings, training: bool
    ) -> None:
        self.table, self.held, self.settings = table, held, settings
        self.columns = Columns() if table.standard else settings.columns
        self.found = require_columns(table, self.columns)
        self.by_id: dict[tuple[str | None, str], Draft] = {}
        self.runs: list[Draft] = []  # the dialogue of each unbroken run of rows
        self.joins: list[int] = []  # the rows at which another export begins
        self.speakers: Counter[str] = Counter()
        self.order: str | None = None  # the role whose column orders the turns, or "" for none
        self.timed = False
        self._mended: dict[str, list[int | str]] = {"text": [], "labelled": [], "speaker": []}
        self._last_id = ""
        self._filled_down: int | str | None = None  # the first of the latest rows with no id
        self._doubtful: int | str | None = None  # the first such row that another id follows
        self._repeats_ids = False
        self._read()
        self._report(training)

    def error(self, number: int | str, cause: object) -> UserError:
        return UserError(f"{self.table.name}, {self.table.unit} {number}: {cause}")

    def _read(self) -> None:
        table, found, settings = self.table, self.found, self.settings
        places = [found.get(role) for role in USUAL_NAMES]
        places += extra_places(table, settings.extra_columns, found.get("label"))
        draft = None
        for index, (number, cells) in enumerate(table.rows):
            if cells is JOIN:
                self.joins.append(index)
                draft = None
                continue
            try:
                texts = _cells(cells, places, len(table.header))
                name, turn, time, speaker, text, label, split, group, *extra = texts
                speaker, text = clean_name(speaker), _utterance(text)
                if not (speaker and text[:1].isalpha()) and self._is_total(cells, name, speaker):
                    continue
                if text:
                    speaker = speaker or self._other_speaker(number, cells)
                gold = _label(label, settings) if is_among(speaker, settings.speakers) else None
                if not text:
                    self._last_id = plain_number(clean_name(name)) or self._last_id
                    if any(str(cell).strip() for cell in cells):
                        self._mended["labelled" if gold else "text"].append(number)
                    continue
                split = self.held or (_split(split) if "split" in found else "")
                place = split or None, table.id_prefix + self._id(name, number, cells)
                if draft is None or (draft.split, draft.name) != place:
                    draft = self.by_id.get(place) or self.by_id.setdefault(place, Draft(*place))
                    draft.starts.append(len(draft.lines))
                    self.runs.append(draft)
                if group := clean_label(group):
                    if draft.group not in (None, group):
                        raise ValueError(
                            f'dialogue "{draft.name}" is in groups "{draft.group}" and "{group}".'
                        )
                    draft.group = group
                extras = tuple(zip(settings.extra_columns, map(_utterance, extra), strict=True))
                position = self._position(turn, time)
            except ValueError as error:
                raise self.error(number, error) from error
            draft.lines.append(Line(position, number, speaker, text, gold, index, extras))
            self.speakers[speaker] += 1

    def _is_total(self, cells: Sequence[object], name: str, speaker: str) -> bool:
        """A row that has one word such as Total, and otherwise only figures."""
        words = [
            clean_label(str(c)).rstrip(":") for c in cells if re.search(r"[^\W\d]", str(c or ""))
        ]
        is_new = clean_name(name) != self._last_id
        return (
            len(words) == 1
            and bool(TOTAL.fullmatch(words[0]))
            and (is_new or not speaker or clean_label(speaker).rstrip(":") == words[0])
        )

    def _id(self, cell: str, number: int | str, cells: Sequence[object]) -> str:
        if "dialogue" not in self.found:
            stem = Path(self.table.name).stem
            return stem if self.columns.dialogue == WHOLE_FILE else f"{stem}-{number}"
        name = plain_number(clean_name(cell))
        if not name:
            if not self._last_id:
                raise ValueError("the dialogue is empty. Fill it in.")
            self._filled_down = self._filled_down or number
            return self._last_id
        if name == self._last_id:
            self._repeats_ids = True
        else:
            self._doubtful = self._doubtful or self._filled_down
            raw = cells[self.found["dialogue"]]
            if ROUNDED.fullmatch(name) or (isinstance(raw, float) and raw >= 1e15):
                raise ValueError(
                    f'a spreadsheet has rounded the id "{name}", so two may have become one. '
                    "Use the export as it came, or import that column as text."
                )
        self._last_id, self._filled_down = name, None
        return name

    def _other_speaker(self, number: int | str, cells: Sequence[object]) -> str:
        """For a blank: the name in another column for speakers, as a bot's message may have."""
        if "speaker" not in self.found:
            return UNNAMED_SPEAKER
        for column, cell in zip(self.table.header, cells, strict=False):
            if key(column) in USUAL_NAMES["speaker"] and (name := clean_name(cell_text(cell))):
                return name
        self._mended["speaker"].append(number)
        return UNKNOWN_SPEAKER

    def _position(self, turn: str, time: str) -> Position | None:
        if self.order is None:
            self._choose_order(turn, time)
        cell = turn if self.order == "turn" else time
        if not self.order or (self.timed and not cell.strip()):
            return None
        if (position := read_position(cell)) is None:
            raise ValueError(
                f'{self.order} "{cell}" is neither a number nor a time such as 2025-01-31 14:05. '
                f"To take the rows in the file's order, set data.columns.{self.order}=none."
            )
        return position

    def _choose_order(self, turn: str, time: str) -> None:
        """By the first row. An id such as talk3_F007 is no turn number, and 12.5 may be no time."""
        names = {role: key(self.table.header[place]) for role, place in self.found.items()}
        is_number = re.fullmatch(r"\s*-?[\d.]+\s*", turn)
        offset = names.get("time") not in VAGUE and read_position(time) is not None
        if "turn" in names and (is_number or self.columns.turn or not names["turn"].endswith("id")):
            self.order, self.timed = "turn", is_time(turn)
        elif "time" in names and (self.columns.time or not time.strip() or is_time(time) or offset):
            self.order, self.timed = "time", True
        else:
            self.order = ""
            if "time" in names:
                log.warning(
                    '%s: "%s" is no time, so turns keep the file\'s order.', self.table.name, time
                )

    def _report(self, training: bool) -> None:
        table, total = self.table, self.speakers.total()
        if self._repeats_ids and self._doubtful:
            raise self.error(
                self._doubtful,
                "the dialogue is empty, and the row could end one or begin the next. Fill it in.",
            )
        unnamed, textless = self._mended["speaker"], self._mended["labelled"]
        if len(unnamed) > max(MOST_MENDED * total, 1):
            cause = "Fill it in, or name another column with data.columns.speaker."
            raise self.error(
                unnamed[0], f"the speaker is empty, as in {len(unnamed) - 1} more. {cause}"
            )
        if training and textless and (not total or len(textless) > max(MOST_MENDED * total, 1)):
            raise self.error(
                textless[0], "the text is empty, but has a label. Is data.columns.text right?"
            )
        if not total:
            raise UserError(f"{table.name} has no utterances.")
        for what, numbers in (
            ("left out for having no text", self._mended["text"] + textless),
            (f"with no speaker, and given to {UNKNOWN_SPEAKER}", unnamed),
        ):
            if numbers:
                log.warning(
                    "%s: %d %s, first %s %s.",
                    table.name,
                    len(numbers),
                    what,
                    table.unit,
                    numbers[0],
                )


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


def _label(cell: str, settings: SourceSettings) -> str | None:
    label, declared = clean_label(cell.strip().replace("\n", ", ")), settings.labels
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


def _split(cell: str) -> str:
    if split := split_named(clean_label(cell)):
        return split
    raise ValueError(
        f'split "{cell}" is not train, dev or test. To ignore the column, set '
        "data.columns.split=none."
    )
