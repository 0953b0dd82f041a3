"""Guess from their contents which columns hold what, when their names do not tell.

Only `prc-emo init` guesses, and it writes its guesses into the recipe for the user to see. Where
the evidence is weak it gives the candidates, and the user must choose.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice, pairwise

from .columns import ABSENT, USUAL_NAMES, WHOLE_FILE, holds_predictions, key, recognise
from .readers.chats import PREFIX
from .settings import Columns
from .table import Table, cell_text
from .text import clean_label
from .times import is_time

SAMPLE_ROWS = 5000
FEWEST_PAIRS = 6  # of adjacent turns, to tell that a column never changes within a dialogue
# Words in a column's name that speak for a role, beyond its usual names, or against any.
HINTS = {"speaker": ("person", "agent", "customer", "party"), "label": ("tone", "affect")}
PREDICTED = re.compile("(input_)*(label|confidence|p_.*)")  # the columns that `predict` adds
ANNOTATION = re.compile(
    r"acts?$|intent|topic|type$|categor|strateg|status|lang|channel|gender|arousal|valence|tags?$"
)


@dataclass(frozen=True)
class Guess:
    found: dict[str, str]  # by role, the columns that were named or have a usual name
    guessed: dict[str, str]
    undecided: dict[str, list[str]]  # by role, the candidates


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
        words = (*USUAL_NAMES[role], *HINTS.get(role, ()))
        return any(word in key(self.name) for word in words if len(word) > 3)

    @property
    def is_time(self) -> bool:
        return all(is_time(value) for value in self.filled[:20])

    @property
    def may_be_a_name(self) -> bool:
        return not (self.is_time or ANNOTATION.search(key(self.name)))


def guess_columns(
    table: Table, given: Columns, emotions: Collection[str], labels: Collection[str] = ()
) -> Guess:
    """If the user has named the `labels`, no column without any of them is taken for theirs."""
    rows = [cells for _, cells in islice(table.rows, SAMPLE_ROWS) if any(map(_text, cells))]
    columns = [
        Column(name.strip(), [_text(row[index]) if index < len(row) else "" for row in rows])
        for index, name in enumerate(table.header)
    ]
    chosen = {role: columns[index] for role, index in recognise(table.header, given).items()}
    # A column called "message" may hold a stock phrase, and another the words.
    if "text" in chosen and not given.text and 20 * chosen["text"].distinct < len(rows):
        del chosen["text"]
    found = {role: column.name for role, column in chosen.items()}

    def candidates(role: str, score: Callable[[Column], float]) -> list[Column]:
        """Best first. A whole chat's field, whose name has a prefix, is no turn's."""
        free = [c for c in columns if c.name and c.filled and c not in chosen.values()]
        fitting = [c for c in free if not c.name.startswith(PREFIX) and score(c) > 0]
        if role == "label" and labels:
            fitting = [column for column in fitting if set(column.filled) & set(labels)]
        if holds_predictions(table.header):
            fitting = [column for column in fitting if not PREDICTED.fullmatch(column.name)]
        is_open = role not in chosen and not getattr(given, role)
        return sorted(fitting, key=score, reverse=True) if is_open else []

    def choose(role: str, score: Callable[[Column], float]) -> None:
        if best := candidates(role, score):
            chosen[role] = best[0]

    def wordiness(column: Column) -> float:
        letters = sum(character.isalpha() for value in set(column.filled) for character in value)
        spaced = any(" " in value or not value.isascii() for value in column.filled)
        return letters * spaced

    def contiguity(column: Column) -> float:
        """Each dialogue's rows stand together; of several such columns, the finest."""
        together = column.runs <= 1.1 * column.distinct or column.hints_at("dialogue")
        plausible = column.complete and together and 1 < column.distinct < 0.8 * len(rows)
        return column.distinct * (
            plausible and column.may_be_a_name and not column.hints_at("speaker")
        )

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
        return (categorical(column) or known > 0.5) * (
            known * (known > 0.3) + column.hints_at("label")
        )

    def varies(column: Column) -> bool:
        pairs = [(before, after) for before, after in within_dialogues(column) if before and after]
        return len(pairs) < FEWEST_PAIRS or any(before != after for before, after in pairs)

    def could_speak(column: Column) -> bool:
        plausible = column.complete and 1 < column.distinct < 0.7 * len(rows) and varies(column)
        return plausible and column.may_be_a_name and not _reveals(column, chosen.get("label"))

    def alternation(column: Column) -> float:
        """A speaker comes back after one other turn far more often than an annotation does."""
        pairs = within_dialogues(column)
        triples = [(a, c) for (a, b), (same, c) in pairwise(pairs) if b == same != a]
        returns = sum(a == c for a, c in triples) / max(len(pairs) - 1, 1)
        evidence = column.hints_at("speaker") or (returns > 0.35 and not column.numeric)
        return could_speak(column) * evidence * (1 + returns + column.hints_at("speaker"))

    def could_label(column: Column) -> bool:
        """Few values, which change within a dialogue, and not just with the speaker."""
        is_role = column.hints_at("speaker") or _follows(column, chosen.get("speaker"))
        return categorical(column) and varies(column) and column.may_be_a_name and not is_role

    choose("text", wordiness)
    choose("label", feeling)
    choose("dialogue", contiguity)
    choose("turn", counting)
    if "turn" not in chosen:
        choose("time", lambda column: column.complete and column.is_time)
    choose("speaker", alternation)
    undecided = {}
    if "label" in chosen and not given.label and not varies(chosen["label"]):
        undecided["label"] = [chosen.pop("label").name]  # it is a whole chat's
    elif possible := candidates("label", could_label):
        is_sure = "speaker" in chosen and len(possible) == 1 and not possible[0].numeric
        if is_sure:
            chosen["label"] = possible[0]
        else:
            undecided["label"] = [column.name for column in possible]
    guessed = {role: column.name for role, column in chosen.items() if role not in found}
    speakers = candidates("speaker", lambda column: could_speak(column) and not column.numeric)
    if speakers:
        undecided["speaker"] = [column.name for column in speakers] + [ABSENT]
    elif "speaker" not in chosen and not given.speaker:
        guessed["speaker"] = ABSENT
    if "dialogue" not in chosen and not given.dialogue:
        others = [c.name for c in candidates("dialogue", lambda c: c.complete and not c.is_time)]
        undecided["dialogue"] = [*others, WHOLE_FILE, ABSENT]
    return Guess(found, guessed, undecided)


def _follows(column: Column, other: Column | None) -> bool:
    """Whether the other column all but decides this one."""
    both = zip(other.values, column.values, strict=True) if other else ()
    pairs = Counter(pair for pair in both if pair[0])
    commonest = {theirs: count for (theirs, _), count in reversed(pairs.most_common())}
    varies = len({value for _, value in pairs}) > 1
    return varies and sum(commonest.values()) >= 0.9 * pairs.total()


def _reveals(column: Column, label: Column | None) -> bool:
    """Whether a column is a second label, such as sentiment, which no prompt may show."""
    return column.hints_at("label") or (_follows(column, label) and not column.hints_at("speaker"))


def _text(cell: object) -> str:
    try:
        return clean_label(cell_text(cell)[:200])
    except ValueError:
        return ""
