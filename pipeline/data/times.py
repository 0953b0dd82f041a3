"""Read a turn's number or time, in any usual spelling."""

import math
import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache

# A number or seconds. For a date such as 3/4/2026: its seconds with the month first, and with the
# day first. A reading that cannot be is NaN.
Position = float | tuple[float, float]

EPOCH = 1e8  # a number this large counts seconds or milliseconds since 1970
CLOCK = re.compile(r"\d+(:\d\d){1,2}([.,]\d+)?")
MINUTES = re.compile(r"(?<=\d):(\d\d)(?::(\d\d(?:\.\d+)?))?")
DAY_AND_MONTH = re.compile(r"(?<![\d./-])(\d\d?)([./-])(\d\d?)\2\d\d")


def read_position(cell: str) -> Position | None:
    """None if the cell is neither a number nor a time."""
    try:
        return number if math.isfinite(number := float(cell)) else None
    except ValueError:
        cell = cell.strip()
    if CLOCK.fullmatch(cell):  # it may count the minutes of a recording, and pass 24
        parts = reversed(cell.replace(",", ".").split(":"))
        return float(sum(float(part) * 60**place for place, part in enumerate(parts)))
    try:
        return _seconds(datetime.fromisoformat(cell))
    except ValueError:
        pass
    # dateutil is slow, so it sees each hour only once.
    minutes = MINUTES.search(cell)
    past = int(minutes[1]) * 60 + float(minutes[2] or 0) if minutes else 0
    hour = _parsed(MINUTES.sub(":00", cell, count=1)) if len(cell) < 100 else None
    if isinstance(hour, tuple):
        return hour[0] + past, hour[1] + past
    return None if hour is None else hour + past


@lru_cache(2**16)
def _parsed(text: str) -> Position | None:
    from dateutil.parser import parse

    def seconds(day_first: bool) -> float:
        return _seconds(parse(text, dayfirst=day_first, default=datetime(1970, 1, 1)))

    try:
        with warnings.catch_warnings(action="ignore"):  # of a time zone that it does not know
            if not (date := DAY_AND_MONTH.search(text)):
                return seconds(False) if re.search(r"\d[:./ -]+\w|\w[./ -]+\d", text) else None
            if date[2] == ".":  # no country writes the month first with dots
                return seconds(True)
            month_first = seconds(False) if int(date[1]) <= 12 else math.nan
            return month_first, seconds(True) if int(date[3]) <= 12 else math.nan
    except (ValueError, ArithmeticError):
        return None


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def is_time(cell: str) -> bool:
    """A small number is not taken for one."""
    position = read_position(cell)
    if (
        re.fullmatch(r"\s*-?[\d.]+\s*", cell)
        and isinstance(position, float)
        and cell.count(".") < 2
    ):
        return position >= EPOCH
    return position is not None
