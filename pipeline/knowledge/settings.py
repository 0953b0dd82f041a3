from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ..llm_server import Address
from ..section import Section
from ..storage import model_identity

IMPORTED = "imported:"


class KnowledgeSettings(Section):
    enabled: bool = True
    profiles: bool = True
    explicit: bool = True
    implicit: bool = True
    window: int = Field(default=4, ge=0)
    sentences: int | None = Field(default=None, ge=1)

    model: str = "Qwen/Qwen3-14B-AWQ"
    revision: str | None = None
    temperature: float = Field(default=0.3, ge=0)
    top_p: float = Field(default=0.9, gt=0, le=1)
    repetition_penalty: float = Field(default=1.2, gt=0)
    max_tokens: int = Field(default=320, ge=1)
    context_tokens: int = Field(default=8192, ge=256)

    backend: Literal["vllm", "openai", "transformers"] | None = None
    base_url: Address | None = None
    api_key_env: str = Field(default="PRC_EMO_API_KEY", pattern="^[A-Z][A-Z0-9_]*$")
    concurrency: int = Field(default=16, ge=1, le=1024)
    timeout: float = Field(default=120, gt=0)
    batch_size: int | None = Field(default=None, ge=1)
    gpus: int = Field(default=1, ge=1)
    gpu_memory: float = Field(default=0.9, gt=0, le=1)
    eager: bool = False
    check_fit: bool = True
    retries: int = Field(default=2, ge=0)
    max_failure_rate: float = Field(default=0.02, ge=0, le=1)

    operational = {  # noqa: RUF012
        *("backend", "base_url", "api_key_env", "concurrency", "timeout", "batch_size"),
        *("gpus", "gpu_memory", "eager", "check_fit", "retries", "max_failure_rate"),
    }

    @model_validator(mode="after")
    def is_coherent(self) -> Self:
        if self.enabled and self.backend == "openai" and not self.base_url:
            raise ValueError(
                "the openai back end needs knowledge.base_url: text goes only to a server you name"
            )
        if self.max_tokens >= self.context_tokens:
            raise ValueError("context_tokens must leave room for a prompt beside max_tokens")
        return self

    @property
    def is_imported(self) -> bool:
        """Whether `model` stands for the PRC-Emo authors' files, which no LLM can add to."""
        return self.model.startswith(IMPORTED)

    def essentials(self) -> dict[str, Any]:
        if not self.enabled:
            return {"enabled": False}
        return super().essentials() | {"model": model_identity(self.model)}

    def decoding(self) -> dict[str, Any]:
        """All that decides a reply, apart from the prompt and the schema."""
        if self.is_imported:
            return {"model": self.model}
        names = {"revision", "temperature", "top_p", "repetition_penalty", "max_tokens"}
        values = self.model_dump(include={*names, "context_tokens"})
        return values | {"model": model_identity(self.model)}
