"""Guess from their contents which columns hold what, when their names do not tell.

Only `prc-emo init` guesses, and it writes its guesses into the recipe for the user to see.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice, pairwise

from .columns import ABSENT, USUAL_NAMES, key, recognise
from .settings import Columns
from .table import Table, cell_text
from .text import clean_label

SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class Column:
    name: str
    values: list[str]

    @cached_property
    def filled(self) -> list[str]:
        return [value for value in self.values if value]

    @cached_property
    def distinct(self) -> int:
        return len(set(self.filled))

    @cached_property
    def runs(self) -> int:
        return sum(1 for _ in groupby(self.filled))

    @property
    def complete(self) -> bool:
        return len(self.filled) >= 0.98 * len(self.values)

    @property
    def numeric(self) -> bool:
        return not any(character.isalpha() for value in self.filled for character in value)

    def hints_at(self, role: str) -> bool:
        return any(name in key(self.name) for name in USUAL_NAMES[role] if len(name) > 3)


def guess_columns(
    table: Table, given: Columns, emotions: Collection[str]
) -> tuple[dict[str, str], set[str]]:
    """The column of each role, and which roles were guessed."""
    rows = [cells for _, cells in islice(table.rows, SAMPLE_ROWS) if any(map(_text, cells))]
    columns = [
        Column(name.strip(), [_text(row[index]) if index < len(row) else "" for row in rows])
        for index, name in enumerate(table.header)
    ]
    chosen = {role: columns[index] for role, index in recognise(table.header, given).items()}
    guessed = set()

    def choose(role: str, score: Callable[[Column], float]) -> None:
        free = [c for c in columns if c.name and c.filled and c not in chosen.values()]
        if role not in chosen and not getattr(given, role) and free:
            best = max(free, key=score)
            if score(best) > 0:
                chosen[role] = best
                guessed.add(role)

    def wordiness(column: Column) -> float:
        letters = sum(character.isalpha() for value in set(column.filled) for character in value)
        spaced = any(" " in value or not value.isascii() for value in column.filled)
        return letters * spaced

    def contiguity(column: Column) -> float:
        """Each dialogue's rows stand together; of several such columns, the finest."""
        together = column.runs <= 1.1 * column.distinct or column.hints_at("dialogue")
        plausible = column.complete and together and 1 < column.distinct < 0.8 * len(rows)
        return column.distinct * plausible

    def within_dialogues(column: Column) -> list[tuple[str, str]]:
        ids = chosen["dialogue"].values if "dialogue" in chosen else [""] * len(rows)
        pairs = zip(pairwise(ids), pairwise(column.values), strict=True)
        return [values for (first, second), values in pairs if first == second]

    def counting(column: Column) -> float:
        """Whole numbers, none twice in a dialogue, that mostly go up by one."""
        if "dialogue" not in chosen or not all(value.isdecimal() for value in column.values):
            return 0
        places = set(zip(chosen["dialogue"].values, map(int, column.values), strict=True))
        followed = sum((dialogue, turn + 1) in places for dialogue, turn in places)
        expected = len(rows) - chosen["dialogue"].distinct
        return (len(places) == len(rows) and followed >= 0.9 * expected) / column.distinct

    def categorical(column: Column) -> bool:
        return 1 < column.distinct <= min(len(column.filled) / 2, 50)

    def feeling(column: Column) -> float:
        known = len(set(column.filled) & set(emotions)) / column.distinct
        return categorical(column) * (known + column.hints_at("label"))

    def alternation(column: Column) -> float:
        """Speakers change from turn to turn, but come back."""
        pairs = within_dialogues(column)
        changes = sum(before != after for before, after in pairs) / max(len(pairs), 1)
        plausible = column.complete and column.distinct < 0.7 * len(rows) and changes > 0.3
        return plausible * (changes + column.hints_at("speaker") - column.numeric / 2)

    def variety(column: Column) -> float:
        """What is left for the label: few values, which change within a dialogue."""
        varies = any(before != after for before, after in within_dialogues(column))
        return categorical(column) * (1 + varies + (not column.numeric))

    choose("text", wordiness)
    choose("label", feeling)
    choose("dialogue", contiguity)
    choose("turn", counting)
    choose("speaker", alternation)
    choose("label", variety)
    if "speaker" in guessed and _reveals(chosen["speaker"], chosen.get("label")):
        del chosen["speaker"]
    names = {role: column.name for role, column in chosen.items()}
    for role in ("dialogue", "speaker"):
        if role not in names and not getattr(given, role):
            names[role] = ABSENT
            guessed.add(role)
    return names, guessed


def _reveals(column: Column, label: Column | None) -> bool:
    """Whether a column is a second label, such as sentiment, which no prompt may show."""
    pairs = (
        Counter(p for p in zip(label.values, column.values, strict=True) if p[0])
        if label
        else Counter()
    )
    commonest = {gold: count for (gold, _), count in reversed(pairs.most_common())}
    varies = len({value for _, value in pairs}) > 1
    follows = varies and sum(commonest.values()) >= 0.9 * pairs.total()
    return column.hints_at("label") or (follows and not column.hints_at("speaker"))


def _text(cell: object) -> str:
    return "" if isinstance(cell, list | dict | bytes) else clean_label(cell_text(cell)[:200])
