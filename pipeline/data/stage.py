"""The prepare stage: any source becomes three splits of plain rows and a label set."""

import logging
from pathlib import Path

from ..core.errors import UserError
from ..core.stage import StageInputs
from ..core.storage import write_json, write_jsonl
from .dialogue import SPLITS, Dialogue, LabelSet, gold_labels, plain_rows, require_speakers
from .labels import MAX_LABELS, doubts, refuse
from .settings import DataSettings, WithoutGold
from .source import read_dialogues
from .splits import Splits, divide
from .versions import units

log = logging.getLogger(__name__)


def read_splits(
    settings: DataSettings, without_gold: WithoutGold | None = None
) -> tuple[Splits, LabelSet]:
    """The splits, and the label set: as declared, or else those of training and of any teacher."""
    source = settings.path or settings.dataset
    dialogues = read_dialogues(settings)
    offered = without_gold.teacher_labels if without_gold else ()
    for name in settings.speakers or ():
        require_speakers(source, (name,), (t.speaker for d in dialogues for t in d.turns))
    present = set(gold_labels(dialogues))
    if not (present or offered or (without_gold and settings.labels)):
        raise UserError(
            f"{source}: no turn is labelled: no label column was found, it is empty, or `predict` "
            "wrote it. Name it with data.columns.label=NAME. To begin with no labels, run the "
            "recipe `zero-shot` and list the ones that you want, as in data.labels=calm,angry."
        )
    if len(present) <= MAX_LABELS:
        refuse([doubt for doubt in doubts(dialogues) if doubt.label not in offered], settings)
    held = {dialogue.split for dialogue in dialogues}
    if settings.dataset and None not in held and "test" not in held:
        raise UserError(
            f"{source} lacks {settings.dataset}'s test split. For data of your own, set "
            "data.dataset=null."
        )
    carve = True
    if without_gold and not without_gold.trains and not settings.folds:
        # A model that trains nothing can do without held-out splits.
        labelled = [d for d in dialogues if d.targets and d.split in (None, "train")]
        carve = len(set(units(labelled))) >= len(SPLITS)
    splits = divide(dialogues, settings, carve)
    for split, members in splits.items():
        if not (without_gold or any(dialogue.targets for dialogue in members)):
            raise UserError(f"{source}: the {split} split has no labelled utterance.")
    if not splits["train"]:
        raise UserError(f"{source} has no train split. Set data.columns.split=none.")
    labels = settings.labels or tuple(sorted({*gold_labels(splits["train"]), *offered}))
    if not 2 <= len(labels) <= MAX_LABELS:
        raise UserError(
            f"{source}: training needs 2 to {MAX_LABELS} labels, and there are {len(labels)}: "
            f"{', '.join(labels[:5])[:200]}. Is data.columns.label the right column?"
        )
    return splits, labels


def kept_dialogues(
    splits: Splits, split: str, settings: DataSettings, without_gold: WithoutGold | None
) -> list[Dialogue]:
    """A dialogue with no label at all is of use only to a model that will label it."""
    labelled = [dialogue for dialogue in splits[split] if dialogue.targets]
    wanted = without_gold and (split == "train" or (without_gold.trains and not labelled))
    others = [dialogue for dialogue in splits[split] if wanted and not dialogue.targets]
    return labelled[: settings.limit] + others[: settings.limit]


def run_stage(
    run: StageInputs, out: Path, settings: DataSettings, without_gold: WithoutGold | None
) -> None:
    splits, labels = read_splits(settings, without_gold)
    write_json(out / "data" / "labels.json", labels)
    for split in splits:
        kept = kept_dialogues(splits, split, settings, without_gold)
        write_jsonl(out / "data" / f"{split}.jsonl", plain_rows(kept))
        gold = gold_labels(kept)
        log.info("  %s: %d dialogues, %d labelled utterances", split, len(kept), len(gold))
        if unknown := sorted(set(gold) - set(labels)):
            log.warning(
                "The %s split has labels that training lacks, which count as errors: %s.",
                split,
                ", ".join(unknown[:10]),
            )
