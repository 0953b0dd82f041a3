"""A recipe: every setting of a run, typed and checked."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from .curriculum.settings import CurriculumSettings
from .data.settings import DataSettings
from .knowledge.settings import KnowledgeSettings
from .model.settings import ModelSettings
from .prompting.settings import PromptSettings
from .retrieval.settings import RetrievalSettings
from .section import Section
from .training.settings import TrainSettings


class Recipe(Section):
    output: Path
    seed: int = Field(default=42, ge=0, lt=2**32)
    metric: Literal["weighted_f1", "macro_f1", "accuracy", "micro_f1_without_neutral"] = (
        "weighted_f1"
    )
    data: DataSettings = DataSettings()
    knowledge: KnowledgeSettings = KnowledgeSettings()
    retrieval: RetrievalSettings = RetrievalSettings()
    prompt: PromptSettings = PromptSettings()
    curriculum: CurriculumSettings = CurriculumSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()

    @model_validator(mode="after")
    def has_epochs_for_the_schedule(self) -> Self:
        schedule = self.curriculum.schedule
        if self.curriculum.enabled and schedule in ("ccf", "ucf") and self.train.epochs < 2:
            raise ValueError(f"the {schedule} schedule needs train.epochs of 2 or more")
        return self
