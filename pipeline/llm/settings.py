from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from ..core.settings import Section
from ..core.storage import MANIFEST, model_identity
from .client import Address

ADAPTER, ADAPTER_CONFIG = "adapter_model.safetensors", "adapter_config.json"  # as peft names them


class ModelSettings(Section):
    name: str = "Qwen/Qwen3-8B"
    revision: str | None = None
    quantization: Literal["nf4"] | None = None
    tokens_per_pass: int | None = Field(default=None, ge=1)  # None: from free memory
    check_fit: bool = True
    lean_layers: bool = True

    operational = {"tokens_per_pass", "check_fit", "lean_layers"}  # noqa: RUF012

    @field_validator("name")
    @classmethod
    def model_of_a_run(cls, name: str) -> str:
        return str(Path(name, "model")) if Path(name, "model", MANIFEST).is_file() else name

    def fingerprint_values(self) -> dict[str, Any]:
        return super().fingerprint_values() | {"name": model_identity(self.name)}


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

    def fingerprint_values(self) -> dict[str, Any]:
        return {"vllm": self.uses_vllm}
