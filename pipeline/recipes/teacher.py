"""The settings of distillation."""

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from ..core.settings import Section
from ..data.settings import Columns, SourceSettings
from ..knowledge.settings import KnowledgeSettings
from ..llm.settings import ScoringSettings


class TeacherSettings(Section):
    run: Path | None = None
    unlabelled: str | None = None
    columns: Columns | None = None  # of the unlabelled file; None: as in data.columns
    label_map: dict[str, str | None] = Field(default_factory=dict)  # the teacher's to ours
    gold_share: float = Field(default=0.5, ge=0, le=1)
    knowledge: dict[str, Any] = Field(default_factory=dict)  # changes to the teacher's own
    scoring: ScoringSettings = ScoringSettings()

    @field_validator("knowledge")
    @classmethod
    def valid(cls, changes: dict[str, Any]) -> dict[str, Any]:
        KnowledgeSettings(**changes)
        return changes

    @field_validator("label_map")
    @classmethod
    def cleaned(cls, names: dict[str, str | None]) -> dict[str, str | None]:
        return SourceSettings(label_map=names).label_map

    def fingerprint_values(self) -> dict[str, Any]:
        """The fingerprint covers the run and the file by their contents."""
        if not self.run:
            return {}
        changes = {
            k: v for k, v in self.knowledge.items() if k not in KnowledgeSettings.operational
        }
        values = self.model_dump(mode="json", include={"columns", "gold_share"})
        values |= {"label_map": self.label_map} if self.label_map else {}
        return values | {"knowledge": changes, "scoring": self.scoring.fingerprint_values()}
