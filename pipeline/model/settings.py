from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from ..llm_server import Address
from ..section import Section
from ..storage import MANIFEST, model_identity


class ModelSettings(Section):
    name: str = "Qwen/Qwen3-8B"
    revision: str | None = None
    quantization: Literal["nf4"] | None = None
    tokens_per_pass: int | None = Field(default=None, ge=1)  # None: from free memory
    check_fit: bool = True

    operational = {"tokens_per_pass", "check_fit"}  # noqa: RUF012

    @field_validator("name")
    @classmethod
    def model_of_a_run(cls, name: str) -> str:
        return str(Path(name, "model")) if Path(name, "model", MANIFEST).is_file() else name

    def essentials(self) -> dict[str, Any]:
        return super().essentials() | {"name": model_identity(self.name)}


class ScoringSettings(Section):
    """What runs a trained model. A `base_url` means vLLM as a server."""

    backend: Literal["transformers", "vllm"] = "transformers"
    base_url: Address | None = None
    api_key_env: str = Field(default="PRC_EMO_SCORING_KEY", pattern="^[A-Z][A-Z0-9_]*$")
    gpus: int = Field(default=1, ge=1)
    gpu_memory: float = Field(default=0.9, gt=0, le=1)
    eager: bool = False

    @property
    def uses_vllm(self) -> bool:
        return self.backend == "vllm" or self.base_url is not None

    def essentials(self) -> dict[str, Any]:
        return {"vllm": self.uses_vllm}
