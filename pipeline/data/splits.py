"""Divide dialogues into train, dev and test."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence

from ..core.errors import UserError
from .dialogue import SPLITS, Dialogue
from .settings import DataSettings
from .versions import are_versions, units

log = logging.getLogger(__name__)

Splits = dict[str, list[Dialogue]]

_NAMES = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}


def split_named(word: str) -> str | None:
    return _NAMES.get(word.lower())


def divide(dialogues: Sequence[Dialogue], settings: DataSettings, carve: bool = True) -> Splits:
    """Keep the source's own splits, and carve any that it lacks out of the training data.

    Training then loses any version of a dev or test dialogue, except in a benchmark, whose scores
    are comparable only on its standard splits.
    """
    splits = {split: [d for d in dialogues if (d.split or "train") == split] for split in SPLITS}
    _check_groups(splits, settings)
    if settings.folds and splits["test"]:
        raise UserError(
            f"{settings.path or settings.dataset} has a test split of its own. To divide all of it "
            "into folds, give one file and set data.columns.split=none."
        )
    if not carve:
        return _without_held_out(splits)
    if settings.dataset:
        return _carved(splits, settings)
    # Before, so that dev gets no version of test, and after, because groups can part versions.
    return _without_held_out(_carved(_without_held_out(splits), settings))


def _without_held_out(splits: Splits) -> Splits:
    if not (held_out := splits["dev"] + splits["test"]):
        return splits
    copies = are_versions(splits["train"], held_out)
    if any(copies):
        log.info(
            "  left out of training: %d copies, beginnings or continuations of dev and test "
            'dialogues, such as "%s"',
            sum(copies),
            splits["train"][copies.index(True)].id,
        )
    kept = [d for d, copy in zip(splits["train"], copies, strict=True) if not copy]
    if any(copies) and not kept:
        raise UserError("Every training dialogue is a copy or a version of one in dev or test.")
    return splits | {"train": kept}


def _carved(splits: Splits, settings: DataSettings) -> Splits:
    """Whole groups move together; without a group column, so do versions of one dialogue.

    The choice depends on the data and `split_seed`, and not on the order of rows or their labels.
    """
    shares = {"test": settings.test_share, "dev": settings.dev_share}
    missing = [split for split in shares if not splits[split]]
    pool = splits["train"]
    if not missing or not pool:
        return splits
    keys = [hashlib.sha256(f"{settings.split_seed} {u}".encode()).digest() for u in units(pool)]
    sizes: Counter[bytes] = Counter()
    has_gold = any(dialogue.targets for dialogue in pool)
    for key, dialogue in zip(keys, pool, strict=True):
        sizes[key] += len(dialogue.targets if has_gold else dialogue.turns)
    free = sorted(key for key, size in sizes.items() if size)
    if len(free) < max(len(missing) + 1, settings.folds or 0):
        raise UserError(
            f"{settings.path}: {len(free)} distinct {'labelled ' * has_gold}"
            f"{'groups' if settings.columns.group else 'dialogues'} are too few to divide into "
            + (f"{settings.folds} folds." if settings.folds else "train, dev and test.")
        )
    chosen: dict[bytes, str] = {}
    for index, split in enumerate(missing):
        wanted = shares[split] * sizes.total()
        most = len(free) - len(missing) + index
        taken = _take(free, sizes, wanted)[:most] or [min(free, key=sizes.__getitem__)]
        if split == "test" and settings.fold and settings.folds:
            taken = _folds(free, sizes, settings.folds)[settings.fold - 1]
        chosen |= dict.fromkeys(taken, split)
        free = [key for key in free if key not in chosen]
    log.info("  carved out of the training data: %s", " and ".join(reversed(missing)))
    for split in ("train", *missing):
        splits[split] = [
            d for key, d in zip(keys, pool, strict=True) if chosen.get(key, "train") == split
        ]
    return splits


def _check_groups(splits: Splits, settings: DataSettings) -> None:
    homes: dict[str, str] = {}
    for split, dialogues in splits.items():
        for group in filter(None, (dialogue.group for dialogue in dialogues)):
            if homes.setdefault(group, split) != split:
                raise UserError(
                    f'{settings.path}: its splits have "{group}" in {homes[group]} and {split}. '
                    "To divide by group, give one file and set data.columns.split=none."
                )


def _take(keys: list[bytes], sizes: Counter[bytes], wanted: float) -> list[bytes]:
    """Each group in turn, if it brings the split nearer to the wanted number of utterances."""
    taken = []
    for key in keys:
        if sizes[key] / 2 <= wanted:
            taken.append(key)
            wanted -= sizes[key]
    return taken


def _folds(keys: list[bytes], sizes: Counter[bytes], count: int) -> list[list[bytes]]:
    """Each group in turn joins the fold that has the fewest utterances so far."""
    folds: list[list[bytes]] = [[] for _ in range(count)]
    totals = [0] * count
    for key in keys:
        smallest = totals.index(min(totals))
        folds[smallest].append(key)
        totals[smallest] += sizes[key]
    return folds
