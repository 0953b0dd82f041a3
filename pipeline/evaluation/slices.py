"""Scores on parts of a split: by shift and confusable labels, as in HCL, and by kind of turn."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ..curriculum.wheel import Wheel
from ..metrics.predictions import Prediction, gold_and_predicted
from ..metrics.results import LabelSlice, TurnSlice
from ..metrics.scores import LabelMetrics, compute_metrics

SPEAKERS, OTHERS = 8, "(all others)"
# Each range by where it begins.
LENGTHS = {0: "1 to 3 words", 4: "4 to 9 words", 10: "10 to 19 words", 20: "20 words or more"}
POSITIONS = {0: "the first turn", 1: "turns 2 to 5", 5: "turns 6 to 15", 15: "turn 16 or later"}


def _sliced(
    predictions: Sequence[Prediction], names: Iterable[str], order: Iterable[str]
) -> dict[str, TurnSlice]:
    """`names` has the slice of each prediction."""
    parts = defaultdict(list)
    for row, name in zip(predictions, names, strict=True):
        parts[name].append(row)
    return {
        name: TurnSlice(utterances=len(rows), **dict(compute_metrics(*gold_and_predicted(rows))))
        for name in order
        if (rows := parts[name])
    }


def by_shift(predictions: Sequence[Prediction], shifted: Sequence[bool]) -> dict[str, TurnSlice]:
    """HCL's Table 4."""
    names = ("shift" if flag else "no_shift" for flag in shifted)
    return _sliced(predictions, names, ("shift", "no_shift"))


def breakdown(rows: Sequence[Prediction]) -> dict[str, dict[str, TurnSlice]]:
    def in_ranges(ranges: dict[int, str], values: Iterable[int]) -> dict[str, TurnSlice]:
        starts = list(ranges)
        names = (ranges[starts[bisect_right(starts, value) - 1]] for value in values)
        return _sliced(rows, names, ranges.values())

    main = [name for name, _ in Counter(row.speaker for row in rows).most_common(SPEAKERS)]
    speakers = (row.speaker if row.speaker in main else OTHERS for row in rows)
    return {
        "speaker": _sliced(rows, speakers, [*main, OTHERS]),
        "length": in_ranges(LENGTHS, (len(row.text.split()) for row in rows)),
        "position": in_ranges(POSITIONS, (row.turn for row in rows)),
    }


def confusable_labels(wheel: Wheel) -> list[str]:
    """Emotions with a similarity above 0 to another. Neutral, which is like all, does not count."""
    emotions = [label for label in wheel.labels if wheel.angles.get(label) is not None]
    return [
        label
        for label in emotions
        # The cosine of a right angle comes out as 6e-17.
        if any((wheel.similarity(label, other) or 0) > 1e-9 for other in emotions if other != label)
    ]


def by_confusability(classes: Mapping[str, LabelMetrics], wheel: Wheel) -> dict[str, LabelSlice]:
    """HCL's Table 5: the F1 of each group's labels, weighted by their support."""
    confusable = confusable_labels(wheel)
    groups = {"confusable": confusable, "other": [c for c in classes if c not in confusable]}
    slices = {}
    for name, labels in groups.items():
        if support := sum(classes[label].support for label in labels):
            f1 = sum(classes[label].f1 * classes[label].support for label in labels) / support
            slices[name] = LabelSlice(labels=labels, utterances=support, weighted_f1=f1)
    return slices
