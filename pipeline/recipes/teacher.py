"""The settings of distillation."""

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from ..core.settings import Section
from ..data.settings import Columns
from ..knowledge.settings import KnowledgeSettings
from ..llm.settings import ScoringSettings


class TeacherSettings(Section):
    run: Path | None = None
    unlabelled: str | None = None
    columns: Columns | None = None  # of the unlabelled file; None: as in data.columns
    gold_share: float = Field(default=0.5, ge=0, le=1)
    knowledge: dict[str, Any] = Field(default_factory=dict)  # changes to the teacher's own
    scoring: ScoringSettings = ScoringSettings()

    @field_validator("knowledge")
    @classmethod
    def valid(cls, changes: dict[str, Any]) -> dict[str, Any]:
        KnowledgeSettings(**changes)
        return changes

    def fingerprint_values(self) -> dict[str, Any]:
        """The fingerprint covers the run and the file by their contents."""
        if not self.run:
            return {}
        changes = {
            k: v for k, v in self.knowledge.items() if k not in KnowledgeSettings.operational
        }
        values = self.model_dump(mode="json", include={"columns", "gold_share"})
        return values | {"knowledge": changes, "scoring": self.scoring.fingerprint_values()}
