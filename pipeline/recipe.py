"""A recipe: every setting of a run, typed and checked."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from .classic.settings import ClassicSettings
from .curriculum.settings import CurriculumSettings
from .data.settings import DataSettings
from .distillation.settings import TeacherSettings
from .knowledge.settings import KnowledgeSettings
from .model.settings import ModelSettings, ScoringSettings
from .prompting.settings import PromptSettings
from .retrieval.settings import RetrievalSettings
from .section import Section
from .training.settings import TrainSettings

LANGUAGE_MODELS_ONLY = (
    *("prompt.", "scoring.", "model.tokens_per_pass", "train.lora_", "train.neftune_alpha"),
    *("train.loss", "train.activation_checkpointing"),
)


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
    classic: ClassicSettings = ClassicSettings()
    train: TrainSettings = TrainSettings()
    teacher: TeacherSettings = TeacherSettings()
    scoring: ScoringSettings = ScoringSettings()

    @model_validator(mode="after")
    def suits_a_student(self) -> Self:
        if self.teacher.unlabelled and not self.teacher.run:
            raise ValueError("teacher.unlabelled needs a teacher.run to label it")
        if self.teacher.run and self.knowledge.enabled:
            raise ValueError("a student has no knowledge stage. Set knowledge.enabled=false")
        return self

    @model_validator(mode="after")
    def suits_a_classic_model(self) -> Self:
        prompted = self.knowledge.enabled or self.retrieval.k or self.scoring.uses_vllm
        if self.classic.network and (prompted or self.model.quantization):
            raise ValueError(
                f"{self.classic.name} takes no knowledge, retrieval, quantization or vLLM. "
                "Start from the recipe `classic`"
            )
        return self

    @model_validator(mode="after")
    def sets_nothing_of_the_other_family(self) -> Self:
        changed = self.changed_from(self.model_construct(output=self.output))
        if self.classic.network:
            idle = [key for key in changed if key.startswith(LANGUAGE_MODELS_ONLY)]
            kind = self.classic.name
        else:
            idle = [key for key in changed if key.startswith("classic.")]
            kind = "a language model"
        if idle:
            raise ValueError(f"{kind} has no use for {', '.join(idle)}")
        return self

    @model_validator(mode="after")
    def has_epochs_for_the_schedule(self) -> Self:
        schedule = self.curriculum.schedule
        if self.curriculum.enabled and schedule in ("ccf", "ucf") and self.train.epochs < 2:
            raise ValueError(f"the {schedule} schedule needs train.epochs of 2 or more")
        return self
