from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from ...core.settings import Section
from ...data.settings import UNDECIDED
from ...data.text import clean_label
from ...knowledge.settings import KnowledgeSettings
from ...llm.settings import ModelSettings

REPLY_TOKENS = 64
# The keys under `knowledge` that say how to reach a server. The others are about knowledge itself.
SERVER_KEYS = {
    "base_url",
    "api_key_env",
    "concurrency",
    "timeout",
    "retries",
    "max_failure_rate",
    "context_tokens",
    "extra_body",
}


class ZeroShotSettings(Section):
    enabled: bool = False
    definitions: dict[str, str] = Field(default_factory=dict)  # by label
    shares: dict[str, Annotated[float, Field(gt=0, lt=1)]] = Field(default_factory=dict)
    correct_bias: bool = True
    sample: int = Field(default=1000, ge=1)  # turns that the correction is fitted to
    examples: int = Field(default=2, ge=0, le=20)  # of each label
    calibrate: bool = True

    @field_validator("definitions", "shares")
    @classmethod
    def cleaned[Value](cls, by_label: dict[str, Value]) -> dict[str, Value]:
        if UNDECIDED in by_label.values():
            raise ValueError(
                f"has a {UNDECIDED}. Write a sentence in its place, or remove the line"
            )
        return {clean_label(label): value for label, value in by_label.items()}

    @model_validator(mode="after")
    def shares_fit(self) -> Self:
        if sum(self.shares.values()) > 1.001:
            raise ValueError("shares add up to more than 1")
        return self


class ServerSettings(KnowledgeSettings):
    """The knowledge stage's way of reaching a server, set up to ask for one label."""

    log_probabilities, model_key = True, "model.name"

    @classmethod
    def of(cls, knowledge: KnowledgeSettings, model: ModelSettings) -> Self:
        return cls(
            **knowledge.model_dump(include=SERVER_KEYS),
            model=model.name,
            revision=model.revision,
            temperature=0,
            top_p=1,
            repetition_penalty=1,
            max_tokens=REPLY_TOKENS,
        )
