"""training.json: what a finished training leaves beside its weights."""

from typing import Self

from pydantic import BaseModel

from ..core.stage import RunFiles
from ..core.storage import read_typed


class EpochRecord(BaseModel, frozen=True):
    epoch: int
    step: int  # its last
    utterances: int
    dev_score: float
    temperature: float
    buckets: int = 1
    soft: bool = False


class LossRecord(BaseModel, frozen=True):
    step: int
    loss: float


class TeacherRecord(BaseModel, frozen=True):
    model: str
    model_labelled: int
    labelled_dev: bool = False  # if so, dev scores are only agreement with the teacher


class TrainingRecord(BaseModel, frozen=True):
    seed: int
    device: str
    precision: str
    metric: str
    utterances: int  # labelled ones, which it learnt from
    utterances_seen: int | None = None  # by the kept weights
    data_digest: str
    teacher: TeacherRecord | None
    # A model that trains nothing has no epochs.
    kept_epoch: int = 0
    epochs: list[EpochRecord] = []
    losses: list[LossRecord] = []

    @classmethod
    def load(cls, run: RunFiles) -> Self:
        return read_typed(run / "training.json", cls.model_validate_json)

    @property
    def dev_is_taught(self) -> bool:
        return bool(self.teacher and self.teacher.labelled_dev)

    @property
    def kept(self) -> EpochRecord:
        return self.epochs[self.kept_epoch - 1]
