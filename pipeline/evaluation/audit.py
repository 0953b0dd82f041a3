"""Facts about a dataset that bear on whether its scores can be trusted."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from pydantic import BaseModel

from ..curriculum.settings import CurriculumSettings
from ..curriculum.wheel import Wheel
from ..data.dialogue import Dialogue, LabelSet, gold_labels, is_distinctive, wording
from ..data.settings import DataSettings
from ..data.stage import read_splits
from ..data.versions import are_versions
from ..retrieval.settings import RetrievalSettings
from ..retrieval.sources import label_map, read_source, resolve_sources
from .summary import plain_table

Splits = Mapping[str, Sequence[Dialogue]]


class SplitCounts(BaseModel):
    dialogues: int
    utterances: int
    labelled: int
    labels: dict[str, int]
    shift_rate: float  # labelled turns whose label differs from the one before


class Repeats(BaseModel):
    """What a later split repeats of an earlier one."""

    split: str
    of: str
    identical_dialogues: int
    dialogues: int  # case and punctuation aside
    versions: int  # the same, with those that begin or continue one
    utterances: int  # of six words or more


class BankOverlap(BaseModel):
    source: str
    entries: int
    utterances: dict[str, int]  # of dev and test, of six words or more, that stand in the source
    labels_without_counterpart: dict[str, int]


class Audit(BaseModel):
    splits: dict[str, SplitCounts]
    repeats: list[Repeats]
    bank: list[BankOverlap]
    label_mismatches: list[str]

    def text(self) -> str:
        columns = list(self.splits.values())
        labels = sorted({label for column in columns for label in column.labels})
        rows: list[tuple[str, Sequence[object]]] = [
            ("dialogues", [column.dialogues for column in columns]),
            ("utterances", [column.utterances for column in columns]),
            ("labelled", [column.labelled for column in columns]),
            *((f"  {label}", [c.labels.get(label, 0) for c in columns]) for label in labels),
            ("shift rate", [f"{column.shift_rate:.1%}" for column in columns]),
        ]
        lines = [plain_table(["", *self.splits], [[title, *cells] for title, cells in rows])]
        lines += ["", "Repeated across splits (utterances count from six words)"]
        lines += [
            f"  {r.split} in {r.of}: {r.identical_dialogues} dialogues ({r.dialogues} case and "
            f"punctuation aside, {r.versions} with shorter and longer versions), "
            f"{r.utterances} utterances"
            for r in self.repeats
        ]
        lines += ["", "Bank" if self.bank else "Bank: retrieval is off"]
        for source in self.bank:
            overlap = " and ".join(f"{n} {split}" for split, n in source.utterances.items())
            lines.append(f"  {source.source}: {source.entries} entries hold {overlap} utterances")
            if lost := source.labels_without_counterpart:
                counts = ", ".join(f"{label} {count}" for label, count in lost.items())
                lines.append(f"    labels with no counterpart: {counts}")
        lines += ["", "Labels", *(f"  {m}" for m in self.label_mismatches or ["no mismatches"])]
        return "\n".join(lines)


def audit(
    data: DataSettings, retrieval: RetrievalSettings, curriculum: CurriculumSettings
) -> Audit:
    """The whole dataset as it is read, whatever `data.limit` says."""
    splits, labels = read_splits(data)
    return Audit(
        splits={split: split_counts(dialogues) for split, dialogues in splits.items()},
        repeats=repeats(splits),
        bank=list(_bank_overlaps(splits, labels, retrieval, data.dataset)),
        label_mismatches=list(_mismatches(splits, Wheel(labels, curriculum.wheel))),
    )


def shifts(dialogues: Sequence[Dialogue]) -> list[bool]:
    """For each labelled turn, whether its label differs from the one before, whoever spoke."""
    flags: list[bool] = []
    for dialogue in dialogues:
        if labels := gold_labels([dialogue]):
            flags += [False, *(before != after for before, after in pairwise(labels))]
    return flags


def split_counts(dialogues: Sequence[Dialogue]) -> SplitCounts:
    labels = Counter(gold_labels(dialogues))
    return SplitCounts(
        dialogues=len(dialogues),
        utterances=sum(len(dialogue.turns) for dialogue in dialogues),
        labelled=labels.total(),
        labels=dict(labels.most_common()),
        shift_rate=sum(shifts(dialogues)) / (labels.total() or 1),
    )


def repeats(splits: Splits) -> list[Repeats]:
    texts = {s: [tuple(turn.text for turn in d.turns) for d in ds] for s, ds in splits.items()}
    words = {s: [dialogue.wording for dialogue in ds] for s, ds in splits.items()}
    lines = {split: _distinctive(dialogues) for split, dialogues in splits.items()}
    return [
        Repeats(
            split=later,
            of=earlier,
            identical_dialogues=_found(texts[later], texts[earlier]),
            dialogues=_found(words[later], words[earlier]),
            versions=sum(are_versions(splits[later], splits[earlier])),
            utterances=_found(lines[later], lines[earlier]),
        )
        for later, earlier in (("dev", "train"), ("test", "train"), ("test", "dev"))
    ]


def _distinctive(dialogues: Sequence[Dialogue]) -> list[str]:
    return list(filter(is_distinctive, (wording(t.text) for d in dialogues for t in d.turns)))


def _found(items: Sequence[object], among: Sequence[object]) -> int:
    known = set(among)
    return sum(item in known for item in items)


def _bank_overlaps(
    splits: Splits, labels: LabelSet, settings: RetrievalSettings, dataset: str | None
) -> Iterator[BankOverlap]:
    held_out = {split: _distinctive(splits[split]) for split in ("dev", "test")}
    for source in resolve_sources(settings, dataset) if settings.k else ():
        entries, mapping = read_source(source, splits["train"]), label_map(source, labels)
        words = [wording(entry.text) for entry in entries]
        yield BankOverlap(
            source=source.name,
            entries=len(entries),
            utterances={split: _found(lines, words) for split, lines in held_out.items()},
            labels_without_counterpart=Counter(e.label for e in entries if e.label not in mapping),
        )


def _mismatches(splits: Splits, wheel: Wheel) -> Iterator[str]:
    for split, dialogues in splits.items():
        present = set(gold_labels(dialogues))
        if absent := [label for label in wheel.labels if label not in present]:
            yield f"never in {split}: {', '.join(absent)}"
        if unknown := sorted(present - set(wheel.labels)):
            yield f"in {split} but not in the label set: {', '.join(unknown)}"
    if wheel.unplaced:
        yield f"not on the emotion wheel: {', '.join(wheel.unplaced)}"
