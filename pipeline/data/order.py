"""Put each dialogue's turns in order, by their numbers or their times."""

import math
from itertools import pairwise

from .drafts import Draft, Drafts, Line
from .times import EPOCH

LATE_EVENING = 18 * 60  # 18:00, as `read_position` counts a clock without seconds


def put_in_order(dialogues: list[Draft], drafts: Drafts) -> bool:
    """Returns whether the file had them in order already."""
    if not drafts.order:
        return True
    dates = [x for d in dialogues for x in d.lines if isinstance(x.position, tuple)]
    day_first = drafts.settings.day_first
    readings = [
        reading
        for reading in ((0, 1) if day_first is None else (int(day_first),))
        if not any(math.isnan(_value(line, reading)) for line in dates)
    ][: 2 if dates else 1]
    if not readings:
        odd = next(x for x in dates if math.isnan(_value(x, int(bool(day_first)))))
        raise drafts.error(odd.number, "the dates are not all day first, nor all month first.")
    unchanged = True
    for draft in dialogues:
        lines, *other = (_sorted(draft.lines, reading, drafts.timed) for reading in readings)
        if other and other[0] != lines:
            raise drafts.error(
                draft.lines[0].number,
                f'the order of dialogue "{draft.name}" depends on whether its dates have the day '
                "or the month first. Set data.day_first=true or =false.",
            )
        for before, line in () if drafts.timed else pairwise(lines):
            if before.position == line.position:
                raise drafts.error(
                    line.number,
                    f'dialogue "{draft.name}" already has turn {line.position:.15g}, in '
                    f"{drafts.table.unit} {before.number}.",
                )
        unchanged, draft.lines = unchanged and (drafts.timed or lines == draft.lines), lines
    return unchanged


def _value(line: Line, reading: int) -> float:
    return line.position[reading] if isinstance(line.position, tuple) else line.position or 0


def _sorted(lines: list[Line], reading: int, timed: bool) -> list[Line]:
    """A turn with no time stays beside the one before it."""
    values, value = [], next((_value(x, reading) for x in lines if x.position is not None), 0)
    for line in lines:
        values.append(value := value if line.position is None else _value(line, reading))
    falls = [(a, b) for a, b in pairwise(values) if b < a]
    if not falls:
        return lines
    if (
        timed
        and len(falls) == 1
        and max(LATE_EVENING, 4 * falls[0][1]) <= falls[0][0] < EPOCH
        and values[-1] < values[0]
    ):
        return lines  # a clock with no date, which passes midnight
    if timed and all(b <= a for a, b in pairwise(values)):
        return lines[::-1]  # newest first, and so are equal times
    return [lines[index] for index in sorted(range(len(lines)), key=values.__getitem__)]
