"""metrics.json: a run's scores on dev and test."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from ..core.storage import read_typed
from .bootstrap import Estimate
from .scores import METRIC_NAMES, LabelMetrics, Metrics


class Overlap(BaseModel, frozen=True):
    """What a split has in common with training."""

    dialogues: int = 0
    utterances: int = 0


class ShiftSlice(Metrics, frozen=True):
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
    calibration_error: dict[str, float]  # "before" and "after" temperature scaling
    per_class: dict[str, LabelMetrics]
    slices: dict[str, ShiftSlice | LabelSlice]
    majority: Majority


class Results(BaseModel, frozen=True):
    metric: str
    temperature: float
    dev: SplitResults
    test: SplitResults
    saw_later_turns: dict[str, bool]  # by input

    @classmethod
    def load(cls, run: Path) -> Self:
        return read_typed(run / "metrics.json", cls.model_validate_json)

    @property
    def shown(self) -> list[str]:
        """The metrics for a summary: the recipe's own, and the three usual ones."""
        return list(dict.fromkeys([self.metric, *list(METRIC_NAMES)[:3]]))

    @property
    def overlap_notes(self) -> list[str]:
        """What must stand beside a score of dialogues that training has too."""
        return [
            f"{found.overlap.dialogues:,} {split} dialogues, with {found.overlap.utterances:,} of "
            f"the {found.utterances:,} utterances, are copies, beginnings or continuations of "
            f"training dialogues, which flatters the {split} score."
            for split, found in (("dev", self.dev), ("test", self.test))
            if found.overlap.dialogues
        ]
