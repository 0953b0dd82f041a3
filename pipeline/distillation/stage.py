"""The teacher stage: the training split as the student will see it, and a target for each turn."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from ..core.errors import UserError
from ..core.stage import RunFiles, StageInputs
from ..core.storage import write_json, write_jsonl
from ..data.dialogue import (
    Dialogue,
    LabelSet,
    Passage,
    gold_labels,
    is_among,
    load_labels,
    load_split,
    plain_rows,
)
from ..data.settings import DataSettings, SourceSettings, WithoutGold
from ..data.source import read_dialogues
from ..data.splits import Splits
from ..data.stage import read_splits
from ..inference.reading import as_in_training
from ..inference.recognizer import EmotionRecognizer
from ..models.registry import read_model
from ..recipes.teacher import TeacherSettings
from ..training.record import TeacherRecord
from .inputs import UNLABELLED, label_map, teacher_run, unlabelled_source
from .leaks import HeldOut

log = logging.getLogger(__name__)


def run_stage(
    run: StageInputs,
    out: Path,
    settings: TeacherSettings,
    data: DataSettings,
    without_gold: WithoutGold | None,
) -> None:
    if not settings.run:
        log.info("  off")
        return
    teacher, labels = teacher_run(settings.run), load_labels(run)
    mapping = _mapping(settings, teacher, labels)
    splits = _to_label(run, settings, data, without_gold)
    with _open_teacher(settings, data) as recognizer:
        predictions = recognizer.in_turns(lambda: _passages(splits, data))
        shares = np.array([list(row.probabilities.values()) for row in predictions])
    found = shares.clip(1e-12) @ mapping
    rows = iter(found / found.sum(1, keepdims=True))
    targets, has_gold = [], []
    for split, dialogues in splits.items():
        turns = list(plain_rows(dialogues))
        for turn in (turn for turn in turns if is_among(turn["speaker"], data.speakers)):
            row = next(rows)
            if split == "train":
                targets.append(row)
                has_gold.append(turn["label"] is not None)
            if turn["label"] is None:
                turn |= {"label": labels[row.argmax()], "model_labelled": True}
        if not any(turn["label"] for turn in turns):
            raise UserError(f"The {split} split has no turn for the teacher to label.")
        write_jsonl(out / "teacher" / f"{split}.jsonl", turns)
    arrays = {
        "probabilities": np.array(targets),
        "gold_shares": np.array(has_gold) * settings.gold_share,
    }
    save_file(arrays, out / "teacher" / "targets.safetensors")
    summary = TeacherRecord(
        model=recognizer.manifest.describe(recognizer.manifest.base_model.name).title,
        model_labelled=has_gold.count(False),
        labelled_dev="dev" in splits,
    )
    write_json(out / "teacher" / "summary.json", summary.model_dump(exclude_defaults=True))
    log.info("  %d utterances, %d of them model-labelled", len(targets), summary.model_labelled)


def count_requests(
    run: Path, settings: TeacherSettings, data: DataSettings, without_gold: WithoutGold | None
) -> str:
    """What the teacher would send to an LLM."""
    with _open_teacher(settings, data) as recognizer:
        splits = _to_label(run, settings, data, without_gold)
        return recognizer.predictor.count_requests(_passages(splits, data))


def _open_teacher(settings: TeacherSettings, data: DataSettings) -> EmotionRecognizer:
    given = settings.model_dump(include={"knowledge", "scoring"}, exclude_defaults=True)
    recognizer = EmotionRecognizer(teacher_run(Path(str(settings.run))), given)
    if (theirs := recognizer.speakers) and not set(data.speakers or [""]) <= set(theirs):
        raise UserError(
            f"The teacher labels only some speakers. Set data.speakers={','.join(theirs)}."
        )
    return recognizer


def _to_label(
    run: RunFiles, settings: TeacherSettings, data: DataSettings, without_gold: WithoutGold | None
) -> Splits:
    """With no gold label to choose an epoch by, the teacher labels the held-out splits too."""
    held_out = {split: load_split(run, split) for split in ("dev", "test")}
    return {"train": _training_dialogues(run, settings, data, without_gold)} | {
        split: dialogues for split, dialogues in held_out.items() if not gold_labels(dialogues)
    }


def _passages(splits: Splits, data: DataSettings) -> Iterator[Passage]:
    return (Passage.whole(d).spoken_by(data.speakers) for d in chain(*splits.values()))


def _mapping(settings: TeacherSettings, teacher: Path, labels: LabelSet) -> NDArray[np.bool_]:
    """A row for each of the teacher's labels, which marks the student's label for it."""
    names = label_map(settings, teacher)
    given = set(filter(None, names.values()))
    if not given or given - set(labels) or (set(labels) - given and not settings.label_map):
        raise UserError(
            f"The teacher's labels are {', '.join(names)}, and this recipe's are "
            f"{', '.join(labels)}. They must be the same, or teacher.label_map must give each of "
            "the teacher's one of this recipe's, or null."
        )
    return np.array([[ours == label for label in labels] for ours in names.values()])


def _training_dialogues(
    run: RunFiles,
    settings: TeacherSettings,
    data: DataSettings,
    without_gold: WithoutGold | None,
) -> list[Dialogue]:
    """The labelled ones, and then all unlabelled ones that would not leak."""
    # From the source, since the run's own files have no groups.
    splits, _ = read_splits(data, without_gold)
    held = splits["dev"] + splits["test"]
    labelled = [dialogue for dialogue in load_split(run, "train") if dialogue.targets]
    others = [dialogue for dialogue in load_split(run, "train") if not dialogue.targets]
    held_out = HeldOut(held, labelled, others)
    if gold_labels(held):
        held_out.check_learnt(teacher_run(Path(str(settings.run))))
    dialogues = labelled + [d for d in others if not held_out.resembles(d)]
    if settings.unlabelled:
        found = read_dialogues(_as_the_teacher_reads(settings, data), UNLABELLED)
        held_out = HeldOut(held, labelled, [*others, *found])
        dialogues += _new_among(found, dialogues, held_out)[: data.limit]
    return [d for d in dialogues if Passage.whole(d).spoken_by(data.speakers).turns]


def _as_the_teacher_reads(settings: TeacherSettings, data: DataSettings) -> SourceSettings:
    """The unlabelled file is often the one that the teacher was made from."""
    source = unlabelled_source(settings, data)
    _, manifest = read_model(teacher_run(Path(str(settings.run))) / "model")
    bare = source.model_copy(update={"extra_columns": ()})
    return source.model_copy(update={"columns": as_in_training(bare, manifest.reading).columns})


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
