"""A file's rows, dialogues and predictions, kept in SQLite while the model works through them."""

import datetime
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..data.assemble import assemble
from ..data.columns import recognise
from ..data.dialogue import Dialogue, Passage, Turn, is_among, require_speakers
from ..data.settings import SourceSettings
from ..data.spans import Spans
from ..data.table import Row, Table
from .messages import Recognition

MARKS = ("knowledge_missing", "shortened")
TABLES = """
CREATE TABLE rows (id INTEGER PRIMARY KEY, part INTEGER, cells TEXT);
CREATE TABLE turns (id INTEGER PRIMARY KEY, row INTEGER UNIQUE, start INTEGER, turn TEXT, wanted);
CREATE TABLE results (id INTEGER PRIMARY KEY, result TEXT);
"""
# Marks a workbook's dates and times in JSON, so that they are written back as such.
_TYPE = "\0type"


@dataclass(frozen=True)
class Part:
    """One file of the source."""

    header: Sequence[str]  # empty for a benchmark's own format, which has no columns to keep
    roles: dict[str, int]
    split: str | None


class RowStore:
    def __init__(
        self, settings: SourceSettings, tables: Iterable[tuple[Table, str | None]]
    ) -> None:
        # With no name, SQLite keeps the database in a temporary file that only it can open.
        self.database = sqlite3.connect("")
        self.database.executescript(TABLES)
        self.parts: list[Part] = []
        self.rows = self.longest_cell = 0
        self.marks: set[str] = set()  # those of MARKS that some row has
        self.speakers, present = settings.speakers, dict[str, None]()
        spans, turns = Spans(), 0
        for table, split in tables:
            first = self.rows
            for dialogue in assemble(
                replace(table, rows=self._kept(table)), split, settings, spans, training=False
            ):
                self.database.executemany(
                    "INSERT INTO turns VALUES (NULL, ?, ?, ?, ?)",
                    (
                        (
                            first + row,
                            turns,
                            json.dumps(
                                [dialogue.id, t.speaker, t.text, t.label, t.columns, dialogue.split]
                            ),
                            is_among(t.speaker, self.speakers),
                        )
                        for row, t in zip(dialogue.rows, dialogue.turns, strict=True)
                    ),
                )
                turns += len(dialogue.turns)
                present |= dict.fromkeys(dialogue.speakers if self.speakers else ())
            header = [] if table.standard else table.header
            self.parts.append(Part(header, recognise(header, settings.columns), split))
        require_speakers(settings.path or table.name, self.speakers, present)

    def _kept(self, table: Table) -> Iterator[Row]:
        encode = json.JSONEncoder(default=_tagged).encode
        for number, cells in table.rows:
            values = self.rows, len(self.parts), encode(list(cells))
            self.database.execute("INSERT INTO rows VALUES (?, ?, ?)", values)
            self.rows += 1
            if len(values[2]) > self.longest_cell:
                self.longest_cell = max(self.longest_cell, *map(len, map(str, [*cells, ""])))
            yield number, cells

    def passages(self) -> Iterator[Passage]:
        return (Passage.whole(d).spoken_by(self.speakers) for d, _ in self.conversations())

    def conversations(self) -> Iterator[tuple[Dialogue, list[dict[str, Any]]]]:
        """Each dialogue, with the predictions that have been added for it."""
        query = "SELECT start, turn, result FROM turns LEFT JOIN results USING (id) ORDER BY id"
        for _, group in groupby(self.database.execute(query), itemgetter(0)):
            rows = [(json.loads(turn), result) for _, turn, result in group]
            turns = tuple(Turn(t[1], t[2], t[3], tuple(map(tuple, t[4]))) for t, _ in rows)
            name, *_, split = rows[0][0]
            yield Dialogue(name, turns, split), [json.loads(r) for _, r in rows if r]

    def add_results(self, results: Iterable[Recognition]) -> None:
        """One for each turn of `passages`, in that order."""
        wanted = self.database.execute("SELECT id FROM turns WHERE wanted ORDER BY id")
        for result, (turn,) in zip(results, wanted, strict=True):
            self.marks.update(mark for mark in MARKS if getattr(result, mark))
            values = turn, result.model_dump_json()
            self.database.execute("INSERT INTO results VALUES (?, ?)", values)

    def in_file_order(self) -> Iterator[tuple[Part, list[Any], dict[str, Any] | None]]:
        """Each row with its prediction, which is None where it has no text or is context."""
        query = """SELECT part, cells, result FROM rows LEFT JOIN turns ON turns.row = rows.id
            LEFT JOIN results ON results.id = turns.id ORDER BY rows.id"""
        decode = json.JSONDecoder(object_hook=_untagged).decode
        for part, cells, result in self.database.execute(query):
            yield self.parts[part], decode(cells), result and json.loads(result)

    def close(self) -> None:
        self.database.close()


def _tagged(value: object) -> object:
    if isinstance(value, datetime.date | datetime.time):
        kind = "datetime" if isinstance(value, datetime.datetime) else type(value).__name__
        return {_TYPE: kind, "value": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        return {_TYPE: "timedelta", "value": value.total_seconds()}
    return str(value)


def _untagged(value: dict[str, Any]) -> object:
    kind = value.get(_TYPE)
    if kind in ("date", "time", "datetime"):
        return getattr(datetime, kind).fromisoformat(value["value"])
    return datetime.timedelta(seconds=value["value"]) if kind == "timedelta" else value
