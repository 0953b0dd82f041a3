from typing import Any, Literal

from pydantic import Field

from ..section import Section
from ..storage import model_identity


class ModelSettings(Section):
    name: str = "Qwen/Qwen3-8B"
    revision: str | None = None
    quantization: Literal["nf4"] | None = None
    tokens_per_pass: int = Field(default=2048, ge=1)
    check_fit: bool = True

    operational = {"tokens_per_pass", "check_fit"}  # noqa: RUF012

    def essentials(self) -> dict[str, Any]:
        return super().essentials() | {"name": model_identity(self.name)}
