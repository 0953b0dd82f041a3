"""Exports that were joined end to end: count no turn twice, and merge no two dialogues."""

import logging
from bisect import bisect
from dataclasses import replace
from itertools import groupby, pairwise

from .drafts import Draft, Drafts, Line

log = logging.getLogger(__name__)


def separate(drafts: Drafts) -> list[Draft]:
    """The table's dialogues. Of two that have one id, the later gets a number after it."""
    whole = list(drafts.by_id.values())
    joins, before = drafts.joins or _silent_joins(drafts), sum(len(d.lines) for d in whole)
    broken = [draft for draft in whole if draft.starts[1:]]
    # One line that recurs is a repeat only in a file that has longer repeats.
    if any([_drop_repeat(draft, 2) for draft in broken]):  # noqa: C419
        for draft in broken:
            _drop_repeat(draft, 1)
    if drafts.order == "turn" and not drafts.timed:
        for draft in whole:
            if len({line.position for line in draft.lines}) < len(draft.lines) and not joins:
                draft.lines = list({_said(x): x for x in reversed(draft.lines)}.values())[::-1]
    if joins:
        whole = [
            part for draft in whole for part in _parts(draft, joins, drafts, draft is whole[0])
        ]
    if repeated := before - sum(len(draft.lines) for draft in whole):
        log.warning("%s: %d turns stand twice, and count once.", drafts.table.name, repeated)
    return whole


def _silent_joins(drafts: Drafts) -> list[int]:
    """With no second header, a join shows as dialogues whose ids come round again in order."""
    # Two chats that take turns in a log with times are no sign of one.
    runs, fewest = drafts.runs, 3 if drafts.timed else 2
    starts = [index for index, draft in enumerate(runs) if draft is runs[0]]
    rounds = [runs[a:b] for a, b in pairwise([*starts, len(runs)])]
    lines = sum(len(draft.lines) for draft in {id(draft): draft for draft in runs}.values())
    in_order = all(a is b for later in rounds for a, b in zip(rounds[0], later, strict=False))
    if not in_order or min(map(len, rounds)) < fewest or lines < 2 * len(runs):
        return []
    return [runs[0].lines[start].row for start in runs[0].starts[1:]]


def _said(line: Line) -> tuple[object, ...]:
    return str(line.position), line.speaker, line.text, line.label


def _drop_repeat(draft: Draft, shortest: int) -> bool:
    """Where later rows give the dialogue again from its start, keep the longer copy."""
    lines, first = draft.lines, 0
    for start in draft.starts[1:]:
        size = min(start - first, len(lines) - start)
        pairs = ((lines[first + n], lines[start + n]) for n in range(size))
        if size >= shortest and all(_said(a) == _said(b) for a, b in pairs):
            if size < start - first:
                lines = lines[:start]
                break
            first = start
    kept = lines[first:]
    dropped = len(kept) < len(draft.lines)
    draft.lines, draft.starts = kept, [0] if dropped else draft.starts
    return dropped


def _parts(draft: Draft, joins: list[int], drafts: Drafts, is_first: bool) -> list[Draft]:
    parts = [list(some) for _, some in groupby(draft.lines, lambda line: bisect(joins, line.row))]
    restart = drafts.settings.ids_restart
    if drafts.timed and parts[1:]:
        # Exports of periods that overlap have some turns in common, to the very time.
        seen, lines = set[object](), []
        for part in parts:
            lines += [line for line in part if _said(line) not in seen]
            seen.update(map(_said, part))
        if len(lines) < len(draft.lines):
            return [replace(draft, lines=lines)]
    if len(parts) == 1 or restart is False:
        return [draft]
    if drafts.order == "turn" and not drafts.timed:
        if len({line.position for line in draft.lines}) == len(draft.lines):
            return [draft]
    elif restart is None:
        # A printed page repeats its header in the middle of a dialogue.
        if not is_first and all(b[0].row - a[-1].row == 2 for a, b in pairwise(parts)):
            return [draft]
        raise drafts.error(
            parts[1][0].number,
            f'dialogue "{draft.name}" comes again in what looks like another export. Set '
            "data.ids_restart=true if it is a new dialogue, or =false if it is the same one.",
        )
    names = [draft.name, *(f"{draft.name} ({n})" for n in range(2, len(parts) + 1))]
    return [
        Draft(draft.split, n, part, [0], draft.group) for n, part in zip(names, parts, strict=True)
    ]
