"""The prepare stage: any source becomes three splits of plain rows and a label set."""

import logging
from pathlib import Path

from ..core.errors import UserError
from ..core.stage import StageInputs
from ..core.storage import write_json, write_jsonl
from .dialogue import Dialogue, LabelSet, gold_labels, plain_rows
from .labels import MAX_LABELS, doubts, refuse
from .settings import DataSettings
from .source import read_dialogues
from .splits import divide

log = logging.getLogger(__name__)


def read_splits(settings: DataSettings) -> tuple[dict[str, list[Dialogue]], LabelSet]:
    """The splits, and the label set: as declared, or else the training split's labels."""
    source = settings.path or settings.dataset
    dialogues = read_dialogues(settings)
    if not any(dialogue.targets for dialogue in dialogues):
        raise UserError(
            f"{source}: no turn is labelled: no label column was found, or it is empty. "
            "Name it with data.columns.label=NAME."
        )
    if len(set(gold_labels(dialogues))) <= MAX_LABELS:
        refuse(doubts(dialogues), settings)
    held = {dialogue.split for dialogue in dialogues}
    if settings.dataset and None not in held and "test" not in held:
        raise UserError(
            f"{source} lacks {settings.dataset}'s test split. For data of your own, set "
            "data.dataset=null."
        )
    splits = divide(dialogues, settings)
    for split, members in splits.items():
        if not any(dialogue.targets for dialogue in members):
            raise UserError(f"{source}: the {split} split has no labelled utterance.")
    labels = settings.labels or tuple(sorted(set(gold_labels(splits["train"]))))
    if not 2 <= len(labels) <= MAX_LABELS:
        raise UserError(
            f"{source}: training needs 2 to {MAX_LABELS} labels, and there are {len(labels)}: "
            f"{', '.join(labels[:5])[:200]}. Is data.columns.label the right column?"
        )
    return splits, labels


def kept_dialogues(split: list[Dialogue], settings: DataSettings) -> list[Dialogue]:
    """A dialogue with no label at all has nothing to be context for."""
    return [dialogue for dialogue in split if dialogue.targets][: settings.limit]


def run_stage(run: StageInputs, out: Path, settings: DataSettings) -> None:
    splits, labels = read_splits(settings)
    write_json(out / "data" / "labels.json", labels)
    for split, members in splits.items():
        kept = kept_dialogues(members, settings)
        write_jsonl(out / "data" / f"{split}.jsonl", plain_rows(kept))
        gold = gold_labels(kept)
        log.info("  %s: %d dialogues, %d labelled utterances", split, len(kept), len(gold))
        if unknown := sorted(set(gold) - set(labels)):
            log.warning(
                "The %s split has labels that training lacks, which count as errors: %s.",
                split,
                ", ".join(unknown[:10]),
            )
