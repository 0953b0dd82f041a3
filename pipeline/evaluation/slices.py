"""Where HCL looks for its gains: turns with a shift of emotion, and labels that are confusable."""

from collections.abc import Mapping, Sequence

from ..curriculum.wheel import Wheel
from ..metrics.predictions import Prediction, gold_and_predicted
from ..metrics.results import LabelSlice, ShiftSlice
from ..metrics.scores import LabelMetrics, compute_metrics


def by_shift(predictions: Sequence[Prediction], shifted: Sequence[bool]) -> dict[str, ShiftSlice]:
    """HCL's Table 4."""
    parts = {
        name: [row for row, flag in zip(predictions, shifted, strict=True) if flag == wanted]
        for name, wanted in (("shift", True), ("no_shift", False))
    }
    return {
        name: ShiftSlice(utterances=len(rows), **dict(compute_metrics(*gold_and_predicted(rows))))
        for name, rows in parts.items()
        if rows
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
