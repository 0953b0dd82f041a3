"""The teacher stage: the training split as the student will see it, and a target for each turn."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from ..data.dialogue import (
    Dialogue,
    is_distinctive,
    load_labels,
    load_split,
    load_taught,
    plain_rows,
)
from ..data.settings import DataSettings
from ..data.source import read_dialogues
from ..data.stage import read_splits
from ..errors import UserError
from ..storage import write_json, write_jsonl
from .inputs import UNLABELLED, teacher_run, unlabelled_source
from .settings import TeacherSettings

log = logging.getLogger(__name__)


def run_stage(run: Path, out: Path, settings: TeacherSettings, data: DataSettings) -> None:
    if not settings.run:
        log.info("  off")
        return
    from ..serving.recognizer import EmotionRecognizer

    teacher, labels = teacher_run(settings.run), load_labels(run)
    _check_teacher(teacher, run)
    dialogues = load_split(run, "train")
    if settings.unlabelled:
        dialogues += _unlabelled(settings, data, dialogues)
    changes = {"knowledge": settings.knowledge, "scoring": settings.scoring.model_dump()}
    with EmotionRecognizer(teacher, changes) as recognizer:
        predictions = recognizer.in_turns(lambda: dialogues)
        rows = np.array([[p.probabilities[label] for label in labels] for p in predictions])
    turns = list(plain_rows(dialogues))
    has_gold = np.array([turn["label"] is not None for turn in turns])
    for turn, best in zip(turns, rows.argmax(1), strict=True):
        turn["label"] = turn["label"] or labels[best]
    write_jsonl(out / "teacher" / "train.jsonl", turns)
    targets = {"probabilities": rows, "gold_shares": has_gold * settings.gold_share}
    save_file(targets, out / "teacher" / "targets.safetensors")
    summary = {"model": recognizer.manifest.base_model.name, "model_labelled": int(sum(~has_gold))}
    write_json(out / "teacher" / "summary.json", summary)
    log.info("  %d utterances, %d of them model-labelled", len(turns), summary["model_labelled"])


def _check_teacher(teacher: Path, run: Path) -> None:
    theirs, ours = load_labels(teacher), load_labels(run)
    if set(theirs) != set(ours):
        raise UserError(
            f"The teacher's labels are {', '.join(theirs)}, and this recipe's are "
            f"{', '.join(ours)}. They must be the same."
        )
    # A benchmark may repeat a training dialogue in its test set, which is not the teacher's doing.
    learnt = _wordings(load_taught(teacher, "train")) - _wordings(load_split(run, "train"))
    for split in ("dev", "test"):
        if seen := [d.id for d in load_split(run, split) if d.wording in learnt]:
            raise UserError(
                f"The teacher was trained on {len(seen)} of this recipe's {split} dialogues (\""
                f"{seen[0]}\" is one), which would leak into the student's score. Give both the "
                "same data settings."
            )


def _wordings(dialogues: Sequence[Dialogue]) -> set[str]:
    return {dialogue.wording for dialogue in dialogues if is_distinctive(dialogue.wording)}


def _unlabelled(
    settings: TeacherSettings, data: DataSettings, train: Sequence[Dialogue]
) -> list[Dialogue]:
    """The file is often an export of all chats, with the dev and test ones among them.

    One may have grown since it was labelled, so a dialogue is known by its opening too.
    """
    splits, _ = read_splits(data)
    held_out = splits["dev"] + splits["test"]
    groups = {dialogue.group for dialogue in held_out} - {None}
    openings = _wordings(held_out)
    lengths = {len(dialogue.turns) for dialogue in held_out}
    known = {dialogue.wording for dialogue in (*held_out, *train)}
    found = read_dialogues(unlabelled_source(settings, data), UNLABELLED)
    kept: list[Dialogue] = []
    for dialogue in found:
        lines = dialogue.wording.split("\n")
        grown = any("\n".join(lines[:n]) in openings for n in lengths if n < len(lines))
        barred = grown or dialogue.group in groups or dialogue.split in ("dev", "test")
        if not barred and dialogue.wording not in known:
            turns = tuple(replace(turn, label=None) for turn in dialogue.turns)
            kept.append(Dialogue(f"unlabelled-{len(kept)}-{dialogue.id}", turns))
    log.info(
        "  %d unlabelled dialogues; %d more are in the recipe's splits, or held-out groups",
        *(len(kept), len(found) - len(kept)),
    )
    return kept[: data.limit]
