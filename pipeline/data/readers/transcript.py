"""Transcripts: `Name: text` lines with or without times, and WebVTT or SRT captions."""

import io
import logging
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import UserError
from ..drafts import UNNAMED_SPEAKER
from ..table import Row, Table
from ..text import file_kind, lines

log = logging.getLogger(__name__)

_CLOCK = r"\d{1,2}[:.]\d\d(?:[:.]\d\d)?(?:[.,]\d{1,3})?"
_DATE = r"\d{1,4}[./年-] ?\d{1,2}[./月-] ?\d{1,4}[.日]?"
_WHEN = rf"(?P<time>(?:{_DATE},?[ T])?{_CLOCK}(?:\s?[AaPp][Mm]\b)?)"
_NAME = r"(?P<name>[^\s:\[(][^:\[\](]{0,49}?)"
# The ways in which a turn's line has a time. A file keeps to one of them.
STAMPS = [
    re.compile(pattern)
    for pattern in (
        # WhatsApp on an iPhone, and on Android. Words for "morning" and the like stand anywhere.
        rf"[\[(](?P<time>[^\])]{{0,30}}?{_CLOCK}[^\])]{{0,30}})[\])]:?\s*",
        rf"(?P<time>{_DATE}.{{0,16}}?{_CLOCK}.{{0,14}}?|{_CLOCK}.{{0,8}}?{_DATE})\s[-–]\s",
        rf"{_WHEN}:?\s+(?:[-–]\s)?(?=[^:]{{1,99}}:(?!\d))",  # Zoom's chat
        rf"{_NAME}\s[\[(]{_WHEN}[\])]:?\s*",
        rf"\[{_NAME}\]\s{_WHEN}$",
        rf"{_NAME}(?:\s\s|\t)\s{{0,9}}{_WHEN}$",
    )
]
# A colon that belongs to a smiley, an address or a time ends no name.
_COLON = r"(?::(?![)(/]|-[()DP]|[DPO]\b)(?!(?<=\d:)\d)|：)"
SAID = re.compile(rf"(?P<name>[^:：\s][^:：]{{0,79}}?) ?{_COLON}\s*(?P<text>.*)")
ADDRESSED = re.compile(r"^From\s+(.+?)(?:\s+to\s+.*)?$", re.IGNORECASE)  # in Zoom's chat
HEADING = re.compile(r"p\.?s\.?|note|edit|update|re|subject|link|fyi|warning|error|title|date")
PARTICLE = re.compile("v[ao]n|de[lnr]?|d[ai]|l[ae]|al|bin|and|of|the")
DIRECTION = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202b\u202c"))
HEADER = ("dialogue_id", "turn", "time", "speaker", "text")


@dataclass
class _Said:
    number: int
    time: str
    speaker: str | None  # None for the app's own notice, such as "Ines added Omar"
    lines: list[str]
    after_gap: bool = False


def read_transcript(name: str, text: str) -> Table | None:
    """None if the text is no transcript."""
    rows = [line.rstrip() for line in lines(text)]
    stamp = _stamp_of([line.translate(DIRECTION) for line in rows if line][:200])
    said = _timed(rows, stamp) if stamp else _untimed(rows)
    turns = [turn for turn in said if turn.speaker]
    before = sum(map(bool, rows[: said[0].number - 1])) if said else 0
    if not turns or before > max(len(turns), 1) or before > 20:
        return None
    if before:
        log.warning("%s: %d lines before the first speaker are left out.", name, before)
    # Blank lines part dialogues, unless they part most turns.
    gaps = sum(turn.after_gap for turn in turns[1:])
    return _table(name, turns, "line", 2 * (gaps + 1) <= len(turns))


def _table(name: str, turns: list[_Said], unit: str, at_gaps: bool = False) -> Table:
    rows: list[Row] = []
    dialogue = 1
    for index, turn in enumerate(turns):
        dialogue += at_gaps and turn.after_gap and index > 0
        rows.append(
            (turn.number, [dialogue, index, turn.time, turn.speaker, "\n".join(turn.lines)])
        )
    return Table(name, HEADER, rows, unit)


def _stamp_of(first: list[str]) -> re.Pattern[str] | None:
    """The one that the first line has, or else a third of the lines."""
    for stamp in STAMPS:
        if first and stamp.match(first[0]):
            return stamp
    return next(
        (s for s in STAMPS if 3 * sum(bool(s.match(line)) for line in first) > max(len(first), 3)),
        None,
    )


def _timed(rows: list[str], stamp: re.Pattern[str]) -> list[_Said]:
    """Only a line with a time starts a turn."""
    said: list[_Said] = []
    for number, line in enumerate(rows, 1):
        bare = line.translate(DIRECTION)
        if not (start := stamp.match(bare)):
            if said:
                said[-1].lines.append(line.removeprefix("\t"))
            continue
        speaker, text = start.groupdict().get("name"), bare[start.end() :]
        if not speaker and (named := SAID.fullmatch(text)):
            speaker, text = ADDRESSED.sub(r"\1", named["name"]), named["text"]
            # A notice may quote a title with a colon in it. On an iPhone it follows a hidden mark.
            if (
                re.search('["“„«]', speaker)
                or len(speaker.split()) > 6
                or f": \u200e{text[:9]}" in line
            ):
                speaker = None
        said.append(_Said(number, start["time"], speaker, [text]))
    return said


def _untimed(rows: list[str]) -> list[_Said]:
    matches = [SAID.fullmatch(line.strip()) for line in rows]
    counts = Counter(match["name"] for match in matches if match)
    said: list[_Said] = []
    for number, (line, match) in enumerate(zip(rows, matches, strict=True), 1):
        if match and _is_speaker(match["name"], counts[match["name"]], not said):
            said.append(_Said(number, "", match["name"], [match["text"]], not rows[number - 2]))
        elif said:
            said[-1].lines.append(line)
    return said


def _is_speaker(name: str, count: int, is_first: bool) -> bool:
    """A few words that are written as a name is, or that come before a colon again and again."""
    words = name.split()
    if (
        len(words) > 5
        or len(name) > 40
        or re.search(r"[?!,;\t]", name)
        or HEADING.fullmatch(name.lower())
    ):
        return False
    titled = not any(word[0].islower() and not PARTICLE.fullmatch(word) for word in words)
    return len(words) == 1 or titled or (len(words) <= 2 and (count > 1 or is_first))


def read_captions(path: Path, text: str) -> Table:
    """A cue that names no speaker goes on with the turn before it, if any cue names one."""
    import webvtt

    try:
        cues = webvtt.from_buffer(io.StringIO(text), format=file_kind(path)[1:]).captions
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise UserError(f"{path} is not a readable file of captions: {error}.") from error
    said: list[_Said] = []
    for number, cue in enumerate(cues, 1):
        speaker, words = cue.voice, " ".join(cue.text.split())
        if (
            not speaker
            and (named := SAID.fullmatch(words))
            and _is_speaker(named["name"], 1, False)
        ):
            speaker, words = named["name"], named["text"]
        if speaker or not said or said[-1].speaker == UNNAMED_SPEAKER:
            said.append(_Said(number, cue.start, speaker or UNNAMED_SPEAKER, [words]))
        else:
            said[-1].lines[0] += f" {words}"
    return _table(str(path), said, "cue")
