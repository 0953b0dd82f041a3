"""Assemble a table's rows into dialogues. Every format passes through here."""

import re

from .dialogue import Dialogue, Turn
from .drafts import Drafts
from .joins import separate
from .order import put_in_order
from .settings import SourceSettings
from .spans import Span, Spans
from .table import Table


def assemble(
    table: Table, held: str | None, settings: SourceSettings, spans: Spans, training: bool = True
) -> list[Dialogue]:
    """`held` is the split that the whole table holds, if it is one."""
    drafts = Drafts(table, held, settings, training)
    whole = separate(drafts)
    unbroken = not any(draft.starts[1:] for draft in whole)
    # Shuffled rows say nothing about the order of the dialogues, so their ids decide.
    if not (put_in_order(whole, drafts) and unbroken):
        whole.sort(key=lambda draft: _natural(draft.name))
    # "ann" and "Ann" are one speaker, under the commoner spelling.
    spelling = {name.casefold(): name for name, _ in reversed(drafts.speakers.most_common())}
    usual = {name: spelling[name.casefold()] for name in drafts.speakers}
    dialogues = []
    for draft in whole:
        lines, draft.lines = draft.lines, []  # so that a large file is not held twice
        if "dialogue" in drafts.found:
            numbers = [x.position for x in lines] if draft.split and drafts.order == "turn" else ()
            spans.add(draft.name, Span(draft.split, table.name, lines[0].number, numbers))
        turns = tuple(Turn(usual[x.speaker], x.text, x.label, x.columns) for x in lines)
        rows = tuple(line.row for line in lines)
        dialogues.append(Dialogue(draft.name, turns, draft.split, draft.group, rows))
    return dialogues


def _natural(name: str) -> list[tuple[int, str]]:
    """Sorts "c2" before "c10"."""
    return [(len(part) * part.isdigit(), part) for part in re.split(r"(\d+)", name)]
