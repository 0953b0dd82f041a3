"""A recipe: every setting of a run, typed and checked."""

from typing import Any, Self

from pydantic import model_validator

from ..models.family import Family
from ..models.registry import FAMILIES, AllSettings, family_of
from .teacher import TeacherSettings


class Recipe(AllSettings):
    teacher: TeacherSettings = TeacherSettings()

    @property
    def family(self) -> Family[Any, Any]:
        return family_of(self)

    @model_validator(mode="after")
    def suits_a_student(self) -> Self:
        if self.teacher.unlabelled and not self.teacher.run:
            raise ValueError("teacher.unlabelled needs a teacher.run to label it")
        if self.teacher.run and self.knowledge.enabled:
            raise ValueError(
                "a student has no knowledge stage. Start from the recipe `student` or `cpu`"
            )
        return self

    @model_validator(mode="after")
    def suits_its_family(self) -> Self:
        self.family.check(self)
        others = tuple(key for family in FAMILIES for key in family.own_keys)
        changed = self.changed_from(self.model_construct(output=self.output))
        own = self.family.own_keys
        if idle := [key for key in changed if key.startswith(others) and not key.startswith(own)]:
            raise ValueError(f"the {self.family.name} family has no use for {', '.join(idle)}")
        return self

    @model_validator(mode="after")
    def has_epochs_for_the_schedule(self) -> Self:
        schedule = self.curriculum.schedule
        if self.curriculum.enabled and schedule in ("ccf", "ucf") and self.train.epochs < 2:
            raise ValueError(f"the {schedule} schedule needs train.epochs of 2 or more")
        return self
