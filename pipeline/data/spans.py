"""Tell ids that restart in each split from dialogues that were cut across splits, which leak."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from ..core.errors import UserError


class Span(NamedTuple):
    """Where a dialogue's rows lie in one split."""

    split: str | None
    table: str
    first_row: int | str
    turns: Sequence[object]  # empty without a turn column


class Spans:
    def __init__(self) -> None:
        self.by_id: dict[str, list[Span]] = defaultdict(list)

    def add(self, name: str, span: Span) -> None:
        for other in self.by_id[name]:
            if other.split == span.split:
                raise UserError(f'{span.table}: dialogue "{name}" is also in {other.table}.')
        self.by_id[name].append(span)

    def check(self) -> None:
        """Two dialogues with one id have some turn number in common. Pieces of one never do."""
        for name, spans in self.by_id.items():
            for a, b in combinations(spans, 2):
                if set(a.turns).isdisjoint(b.turns):
                    raise UserError(
                        f'{b.table}, row {b.first_row}: dialogue "{name}" is in more than one '
                        f"split ({a.split} and {b.split}), which leaks. Keep each dialogue in one "
                        "split, or give one file and set data.columns.split=none. If these are "
                        "different dialogues, set data.ids_restart=true."
                    )
