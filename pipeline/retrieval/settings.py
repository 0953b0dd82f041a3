from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from ..core.settings import Section
from ..core.storage import model_identity
from ..data.settings import SourceSettings


class RetrievalSettings(Section):
    k: int = Field(default=3, ge=0, le=100)
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    encoder_revision: str | None = None
    sources: tuple[str | SourceSettings, ...] = ("train",)
    path: Path | None = None
    as_published: bool = False

    # The fingerprint covers the sources' contents, wherever they lie.
    operational = {"path"}  # noqa: RUF012

    @field_validator("sources", mode="before")
    @classmethod
    def listed(cls, sources: object) -> object:
        if isinstance(sources, list):
            # Here, so that a wrong key is reported as that and not as a failed union.
            return [
                SourceSettings(**source) if isinstance(source, dict) else source
                for source in sources
            ]
        return sources

    def fingerprint_values(self) -> dict[str, Any]:
        if not self.k:
            return {"k": 0}
        return super().fingerprint_values() | {"encoder": model_identity(self.encoder)}
