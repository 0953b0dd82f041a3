from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ..core.errors import did_you_mean
from ..core.settings import Section, unset
from ..data.text import clean_label
from .wheel import ANGLES

MEASURES = ("prc-emo", "same-speaker", "same-speaker-weighted", "hcl")
TABLES = (".csv", ".tsv", ".xlsx")
Place = Annotated[float | str, Field(union_mode="left_to_right")]


class CurriculumSettings(Section):
    enabled: bool = True
    schedule: Literal["cc", "uc", "ccf", "ucf", "nested"] = "cc"
    difficulty: str = "prc-emo"  # one of MEASURES, or the path of a table
    buckets: int = Field(default=2, ge=1)
    epochs_per_bucket: int = Field(default=1, ge=1)
    equal_steps: bool = Field(default=False, exclude_if=unset)
    decay: float = Field(default=0.5, gt=0, lt=1)
    decay_steps: int = Field(default=20, ge=1)
    k: float = 1.0
    b: float = 0.4
    wheel: dict[str, Place] = Field(default_factory=dict)

    @property
    def has_buckets(self) -> bool:
        return self.enabled and self.schedule != "uc"

    @property
    def difficulty_table(self) -> Path | None:
        return None if self.difficulty in MEASURES else Path(self.difficulty)

    def fingerprint_values(self) -> dict[str, Any]:
        """A table counts by its contents, wherever it lies."""
        return super().fingerprint_values() | (
            {"difficulty": None} if self.difficulty_table else {}
        )

    @field_validator("difficulty")
    @classmethod
    def known_difficulty(cls, name: str) -> str:
        if name not in MEASURES and not name.lower().endswith(TABLES):
            raise ValueError(f"expected one of {', '.join(MEASURES)}, or a .csv or .xlsx file")
        return name

    @field_validator("wheel")
    @classmethod
    def known_places(cls, wheel: dict[str, float | str]) -> dict[str, float | str]:
        for place in wheel.values():
            if isinstance(place, str) and place not in ANGLES:
                raise ValueError(
                    f'"{place}" is neither an angle in degrees nor an emotion on the wheel.'
                    + did_you_mean(place, ANGLES)
                )
        return {clean_label(label): place for label, place in wheel.items()}
