"""Tell ids that restart in each split from dialogues that were cut across splits, which leak."""

import logging
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

from ..errors import UserError

log = logging.getLogger(__name__)


class Span(NamedTuple):
    """Where a dialogue's rows lie in one split."""

    split: str | None
    table: str
    first_row: int
    last_row: int
    first_turn: float | None  # None without a turn column


class Spans:
    def __init__(self) -> None:
        self.by_id: dict[str, list[Span]] = defaultdict(list)

    def add(self, name: str, span: Span) -> None:
        for other in self.by_id[name]:
            if other.split == span.split:
                raise UserError(f'{span.table}: dialogue "{name}" is also in {other.table}.')
        self.by_id[name].append(span)

    def check(self) -> None:
        pairs = [
            (name, *two) for name, spans in self.by_id.items() for two in combinations(spans, 2)
        ]
        # Different dialogues with one id mostly begin with the same turn number. Pieces never do.
        if any(a.first_turn is not None and a.first_turn == b.first_turn for _, a, b in pairs):
            return
        for name, a, b in pairs:
            touching = a.first_row <= b.last_row + 1 and b.first_row <= a.last_row + 1
            if a.first_turn is not None or (a.table == b.table and touching):
                raise UserError(
                    f'{b.table}, row {b.first_row}: dialogue "{name}" is in more than one split '
                    f"({a.split} and {b.split}), which leaks. Keep each dialogue in one split, or "
                    "give one file and set data.columns.split=none."
                )
        if pairs:
            log.warning(
                'Ids such as "%s" stand in several splits, and are taken for different dialogues.',
                pairs[0][0],
            )
