import json
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from ..core.settings import Section, unset
from ..core.storage import digest, model_identity
from ..core.templates import macros
from ..llm.client import Address
from .kinds import BUILT_IN, COMMONSENSE, Kind, Name

IMPORTED = "imported:"
SMALLER_BATCH = "Lower knowledge.batch_size, or choose a smaller knowledge.model."


def _typed(value: Any) -> Any:
    """A recipe's scalars arrive as text, and a server wants 20 and false, not "20" and "false"."""
    if isinstance(value, dict):
        return {name: _typed(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    with suppress(ValueError, TypeError):
        return json.loads(value, parse_constant=str)
    return value


class KnowledgeSettings(Section):
    enabled: bool = True
    profiles: bool = True
    explicit: bool = True
    implicit: bool = True
    commonsense: bool = Field(default=False, exclude_if=unset)
    kinds: dict[Name, Kind | None] = Field(default_factory=dict)  # the user's own; None is off
    window: int = Field(default=4, ge=0)
    sentences: int | None = Field(default=None, ge=1)

    model: str = "Qwen/Qwen3-14B-AWQ"
    revision: str | None = None
    temperature: float = Field(default=0.3, ge=0)
    top_p: float = Field(default=0.9, gt=0, le=1)
    repetition_penalty: float = Field(default=1.2, gt=0)
    max_tokens: int = Field(default=320, ge=1)
    context_tokens: int = Field(default=8192, ge=256)
    extra_body: dict[str, Any] = Field(default_factory=dict)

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

    log_probabilities: ClassVar[bool] = False  # whether to ask a server for them
    model_key: ClassVar[str] = "knowledge.model"  # where the user names the model

    operational = {  # noqa: RUF012
        "backend",
        "base_url",
        "api_key_env",
        "concurrency",
        "timeout",
        "batch_size",
        "gpus",
        "gpu_memory",
        "eager",
        "check_fit",
        "retries",
        "max_failure_rate",
    }

    @field_validator("kinds")
    @classmethod
    def have_new_names(cls, kinds: dict[str, Kind | None]) -> dict[str, Kind | None]:
        if taken := (kinds.keys() - {"commonsense"}) & {*BUILT_IN, *macros("recognition")}:
            raise ValueError(f'"{min(taken)}" is taken by a built-in macro. Choose another name')
        return dict(sorted(kinds.items()))

    @field_validator("extra_body")
    @classmethod
    def adds_to_a_request(cls, fields: dict[str, Any]) -> Any:
        if taken := fields.keys() & {"model", "messages", "stream"}:
            raise ValueError(f"{min(taken)} is set by prc-emo itself")
        return _typed(fields)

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
    def wanted(self) -> dict[str, Kind]:
        """The kinds that are switched on, in the order in which a prompt shows them."""
        on = {"interpretation": self.explicit or self.implicit, "profile": self.profiles}
        commonsense = {"commonsense": COMMONSENSE} if self.commonsense else {}
        kinds = {**BUILT_IN, **commonsense, **self.kinds} if self.enabled else {}
        return {name: kind for name, kind in kinds.items() if kind and on.get(name, True)}

    @property
    def sees_later_turns(self) -> bool:
        return any(kind.scope == "speaker" for kind in self.wanted.values())

    @property
    def is_imported(self) -> bool:
        """Whether `model` stands for the PRC-Emo authors' files, which no LLM can add to."""
        return self.model.startswith(IMPORTED)

    def fingerprint_values(self) -> dict[str, Any]:
        if not self.enabled:
            return {"enabled": False}
        values = super().fingerprint_values() | {"model": model_identity(self.model)}
        return {name: value for name, value in values.items() if value != {}}

    def decoding(self) -> dict[str, Any]:
        """All that decides a reply, apart from the prompt and the schema."""
        if self.is_imported:
            return {"model": self.model}
        names = {"revision", "temperature", "top_p", "repetition_penalty", "max_tokens"}
        values = self.model_dump(include={*names, "context_tokens"})
        if self.extra_body:
            values["extra_body"] = self.extra_body
        return values | {"model": model_identity(self.model)}

    def server_key(self, key: str) -> str:
        """The cache key for a request that had to be changed to suit this one server."""
        return digest([key, self.base_url])

    def cache_keys(self, key: str) -> list[str]:
        """Where a reply to the request with this key may be, best first."""
        return [key, self.server_key(key)] if self.base_url else [key]
