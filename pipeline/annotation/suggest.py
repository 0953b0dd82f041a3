"""`prc-emo suggest`: a sheet of turns to label, each in its context, which training can read."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..data.dialogue import Dialogue, Passage, gold_labels, wording
from ..data.settings import SourceSettings
from ..data.source import read_dialogues
from ..data.spreadsheet import check_fits, unguarded, write_sheet
from ..data.text import plain_number
from ..inference.output import check_name
from ..inference.reading import Job
from .selection import Place, at_random, most_useful, set_apart

CONTEXT = 6  # earlier turns that are shown with one to label
SEED = 0  # fixed, so that every round sets the same dialogues apart
MARK = "label this"
TOO_FEW = (
    "Few dialogues could be set apart for testing. A score on the turns that the model chose would "
    "be biased, so add more dialogues or raise --test-share."
)
HEADER = ("dialogue_id", "turn", "speaker", "text", "todo", "label", "split")


@dataclass(frozen=True)
class Wishes:
    count: int
    test_share: float
    after: Path | None  # an earlier sheet, filled in


def suggest(job: Job, wishes: Wishes, output: Path) -> str:
    if output.exists():
        raise UserError(f"{output} exists, and may hold labels. Name a new sheet.")
    check_name(output, [], (".xlsx", ".csv"))
    dialogues = read_dialogues(job.data)
    if len({dialogue.id for dialogue in dialogues}) < len(dialogues):
        raise UserError(f"The ids of {job.data.path} start again in each split. Give one split.")
    dialogues = _with_splits(_with_earlier(dialogues, wishes.after), wishes)
    open_turns = [
        (number, turn)
        for number, dialogue in enumerate(dialogues)
        for turn in Passage.whole(dialogue).spoken_by(job.data.speakers).turns
        if dialogue.turns[turn].label is None
    ]
    if not open_turns:
        raise UserError(f"Every turn of {job.data.path} has a label already.")
    for_test = [place for place in open_turns if dialogues[place[0]].split == "test"]
    test = at_random(for_test, round(wishes.count * wishes.test_share), SEED)
    others = [place for place in open_turns if dialogues[place[0]].split != "test"]
    train = _by_the_model(job, dialogues, others, wishes.count - len(test))
    rows = list(_rows(dialogues, {*test, *train}))
    check_fits(output, len(rows) + 1, max(len(str(row[3])) for row in rows))
    header = [*HEADER, *["group"] * any(d.group for d in dialogues), *job.data.extra_columns]
    write_sheet(output, header, rows, choices={"label": job.manifest.labels})
    gold = gold_labels(dialogues)
    grouped = ["data.columns.group=group"] * ("group" in header)
    speakers = [f"data.speakers={','.join(job.data.speakers)}"] if job.data.speakers else []
    lines = [
        f"Wrote {output}: {len(train):,} turns that the model is unsure of, for training, and "
        f"{len(test):,} at random, for testing.",
        *[TOO_FEW] * (2 * len(test) < wishes.test_share * (len(test) + len(train))),
        *[f"It has your {len(gold):,} earlier labels too."] * bool(gold),
        f'In each row that says "{MARK}", fill in `label`: {", ".join(job.manifest.labels)}.',
        "The other rows are context. Then train on it:",
        f"  {shlex.join(['prc-emo', 'init', str(output), *grouped, *speakers])}",
    ]
    return "\n".join(lines)


def _with_earlier(dialogues: list[Dialogue], sheet: Path | None) -> list[Dialogue]:
    """Take over a filled sheet's labels and splits. Its turns are known by their numbers."""
    if not sheet:
        return dialogues
    settings = SourceSettings(path=str(sheet), extra_columns=("turn",))
    by_id = {dialogue.id: dialogue for dialogue in dialogues}
    for filled in read_dialogues(settings):
        original = by_id.get(filled.id, Dialogue(filled.id, ()))
        turns = list(original.turns)
        for turn in (filled.turns[index] for index in filled.targets):
            number = plain_number(dict(turn.columns)["turn"])
            index = int(number) if number.isdecimal() else len(turns)
            texts = {wording(unguarded(t.text)) for t in (turn, *turns[index : index + 1])}
            if index >= len(turns) or len(texts) > 1:
                raise UserError(
                    f'{sheet}: turn {number} of dialogue "{filled.id}" is not in this file, and '
                    "its label would be lost. Give the file that the sheet was made from, "
                    "and edit no text in the sheet."
                )
            turns[index] = replace(turns[index], label=turn.label)
        if turns:
            by_id[filled.id] = replace(original, turns=tuple(turns), split=filled.split)
    return list(by_id.values())


def _with_splits(dialogues: list[Dialogue], wishes: Wishes) -> list[Dialogue]:
    """A dialogue keeps a split that it has. One with labels may have been trained on already."""
    apart = set_apart(dialogues, wishes.test_share, SEED)
    trained = {d.group for d in dialogues if d.group and d.targets and d.split != "test"}
    splits = (
        d.split or ("test" if chosen and not (d.targets or d.group in trained) else "train")
        for d, chosen in zip(dialogues, apart, strict=True)
    )
    return [replace(d, split=split) for d, split in zip(dialogues, splits, strict=True)]


def _by_the_model(
    job: Job, dialogues: Sequence[Dialogue], places: list[Place], count: int
) -> list[Place]:
    if count >= len(places):
        return places
    from ..inference.recognizer import EmotionRecognizer

    passages = [
        Passage(dialogues[number], [turn for _, turn in group])
        for number, group in groupby(places, itemgetter(0))
    ]
    with EmotionRecognizer(job.folder, job.changes) as recognizer:
        found = [list(row.probabilities.values()) for row in recognizer.in_turns(lambda: passages)]
    return most_useful(dialogues, places, np.array(found), count)


def _rows(dialogues: Sequence[Dialogue], wanted: set[Place]) -> Iterator[list[object]]:
    """The model's own guess is not shown, as it would sway the label."""
    grouped = any(dialogue.group for dialogue in dialogues)
    for number, dialogue in enumerate(dialogues):
        turns = dialogue.turns
        ends = [i for i, turn in enumerate(turns) if turn.label or (number, i) in wanted]
        for index in sorted({i for end in ends for i in range(max(end - CONTEXT, 0), end + 1)}):
            turn, todo = turns[index], MARK if (number, index) in wanted else None
            row = [dialogue.id, index, turn.speaker, turn.text, todo, turn.label, dialogue.split]
            yield [*row, *[dialogue.group] * grouped, *(value for _, value in turn.columns)]
