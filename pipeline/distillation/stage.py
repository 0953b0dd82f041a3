"""The teacher stage: the training split as the student will see it, and a target for each turn."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from ..core.errors import UserError
from ..core.stage import StageInputs
from ..core.storage import write_json, write_jsonl
from ..data.dialogue import Dialogue, load_labels, load_split, plain_rows
from ..data.settings import DataSettings
from ..data.source import read_dialogues
from ..data.stage import read_splits
from ..recipes.teacher import TeacherSettings
from ..training.record import TeacherRecord
from .inputs import UNLABELLED, teacher_run, unlabelled_source
from .leaks import HeldOut

log = logging.getLogger(__name__)


def run_stage(run: StageInputs, out: Path, settings: TeacherSettings, data: DataSettings) -> None:
    if not settings.run:
        log.info("  off")
        return
    from ..inference.recognizer import EmotionRecognizer

    teacher, labels = teacher_run(settings.run), load_labels(run)
    if set(theirs := load_labels(teacher)) != set(labels):
        raise UserError(
            f"The teacher's labels are {', '.join(theirs)}, and this recipe's are "
            f"{', '.join(labels)}. They must be the same."
        )
    # From the source, since the run's own files have neither groups nor unlabelled dialogues.
    splits, _ = read_splits(data)
    held_out = HeldOut(splits["dev"] + splits["test"], splits["train"])
    held_out.check_learnt(teacher)
    dialogues = load_split(run, "train")
    if settings.unlabelled:
        found = read_dialogues(unlabelled_source(settings, data), UNLABELLED)
        dialogues += _new_among(found, dialogues, held_out)[: data.limit]
    given = settings.model_dump(include={"knowledge", "scoring"}, exclude_defaults=True)
    with EmotionRecognizer(teacher, given) as recognizer:
        predictions = recognizer.in_turns(lambda: dialogues)
        rows = np.array([[p.probabilities[label] for label in labels] for p in predictions])
    turns = list(plain_rows(dialogues))
    has_gold = np.array([turn["label"] is not None for turn in turns])
    for turn, best in zip(turns, rows.argmax(1), strict=True):
        turn["label"] = turn["label"] or labels[best]
    write_jsonl(out / "teacher" / "train.jsonl", turns)
    targets = {"probabilities": rows, "gold_shares": has_gold * settings.gold_share}
    save_file(targets, out / "teacher" / "targets.safetensors")
    title = recognizer.manifest.describe(recognizer.manifest.base_model.name).title
    summary = TeacherRecord(model=title, model_labelled=int(sum(~has_gold)))
    write_json(out / "teacher" / "summary.json", summary.model_dump())
    log.info("  %d utterances, %d of them model-labelled", len(turns), summary.model_labelled)


def _new_among(
    found: Sequence[Dialogue], train: Sequence[Dialogue], held_out: HeldOut
) -> list[Dialogue]:
    known = {dialogue.wording for dialogue in train}
    new = [d for d in found if d.wording not in known and not held_out.resembles(d)]
    log.info(
        "  %d unlabelled dialogues; %d more are in training already, or resemble dev or test",
        len(new),
        len(found) - len(new),
    )
    return [
        Dialogue(f"unlabelled-{n}-{d.id}", tuple(replace(turn, label=None) for turn in d.turns))
        for n, d in enumerate(new)
    ]
