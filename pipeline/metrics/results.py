"""metrics.json: a run's scores on dev and test."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from ..core.storage import read_typed
from .bootstrap import Estimate
from .scores import METRIC_NAMES, LabelMetrics, Metrics

UNCHECKED = (
    "Its training data is not all at hand, so it is not known whether these turns were in it."
)


class Overlap(BaseModel, frozen=True):
    """What a split has in common with training."""

    dialogues: int = 0
    utterances: int = 0


class TurnSlice(Metrics, frozen=True):
    utterances: int


class LabelSlice(BaseModel, frozen=True):
    labels: list[str]
    utterances: int
    weighted_f1: float


class Majority(Metrics, frozen=True):
    label: str


class SplitResults(Metrics, frozen=True):
    utterances: int
    overlap: Overlap = Field(default_factory=Overlap)
    intervals: dict[str, Estimate]
    calibration_error: dict[str, float]  # "before" and "after" temperature scaling, if known
    per_class: dict[str, LabelMetrics]
    slices: dict[str, TurnSlice | LabelSlice]
    breakdown: dict[str, dict[str, TurnSlice]] = Field(default_factory=dict)
    confusion: dict[str, dict[str, int]] = Field(default_factory=dict)  # by gold label first
    majority: Majority


class LeftOut(BaseModel, frozen=True):
    """The labelled turns of a file that `score` did not count."""

    learnt: int  # the model learnt their labels
    checked: bool  # against all that it learnt from
    labels: dict[str, int]  # by a gold label that the model cannot say

    @property
    def notes(self) -> list[str]:
        counts = ", ".join(f"{label} {count:,}" for label, count in self.labels.items())
        notes = [f"{self.learnt:,} turns are left out, as the model learnt from them."]
        notes *= bool(self.learnt)
        if not self.checked:
            notes += [UNCHECKED]
        if self.labels:
            notes += [f"Turns whose label the model cannot say are left out: {counts}."]
        return notes


class Agreement(BaseModel, frozen=True):
    """agreement.json: how a student with no gold label compares with its teacher."""

    teacher: str
    utterances: int
    same_label: float

    @property
    def text(self) -> str:
        return (
            f"On {self.utterances:,} held-out turns it gives its teacher's label for "
            f"{self.same_label:.1%}. Those labels are model-labelled, so this is agreement, and "
            "says nothing of how often either model is right."
        )


class Results(BaseModel, frozen=True):
    metric: str
    temperature: float
    dev: SplitResults | None
    test: SplitResults
    saw_later_turns: dict[str, bool]  # by input
    left_out: LeftOut | None = Field(default=None, exclude_if=lambda value: value is None)

    @classmethod
    def load(cls, run: Path) -> Self:
        return read_typed(run / "metrics.json", cls.model_validate_json)

    @property
    def shown(self) -> list[str]:
        """The metrics for a summary: the recipe's own, and the three usual ones."""
        return list(dict.fromkeys([self.metric, *list(METRIC_NAMES)[:3]]))

    @property
    def overlap_notes(self) -> list[str]:
        """What must stand beside a score: turns that training has too, and any left out."""
        return [
            f"{found.overlap.dialogues:,} {split} dialogues, with {found.overlap.utterances:,} of "
            f"the {found.utterances:,} utterances, are copies, beginnings or continuations of "
            f"training dialogues, which flatters the {split} score."
            for split, found in (("dev", self.dev), ("test", self.test))
            if found and found.overlap.dialogues
        ] + (self.left_out.notes if self.left_out else [])
