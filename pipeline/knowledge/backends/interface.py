"""What a back end has to do."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..request import Request
from ..settings import KnowledgeSettings


@dataclass(frozen=True)
class Job:
    key: str
    request: Request
    attempt: int

    @property
    def seed(self) -> int:
        """Fixed by the request, and new on each retry so that a failure is not repeated."""
        return (int(self.key[:8], 16) + self.attempt) % 2**31


@dataclass(frozen=True)
class Reply:
    job: Job
    text: str = ""
    failure: str | None = None  # why there is no whole reply
    fatal: bool = False  # no other request would fare better


CUT_OFF = "cut off at knowledge.max_tokens"


class Backend(ABC):
    capacity: int  # how many jobs may be in flight

    @abstractmethod
    def exchange(self, jobs: Sequence[Job]) -> list[Reply]:
        """Take on `jobs`, and wait for the reply to at least one job in flight."""

    def close(self) -> None:  # noqa: B027
        """Give back all that the back end holds."""


def backend_name(settings: KnowledgeSettings) -> str:
    if settings.backend:
        return settings.backend
    if settings.base_url:
        return "openai"
    from ...hardware import this_machine

    return "vllm" if this_machine().device == "cuda" else "transformers"


def open_backend(settings: KnowledgeSettings) -> Backend:
    name = backend_name(settings)
    if name == "openai":
        from .server import ServerBackend

        return ServerBackend(settings)
    if settings.check_fit:
        _check_fit(settings)
    if name == "vllm":
        from .vllm import VllmBackend

        return VllmBackend(settings)
    from .transformers import TransformersBackend

    return TransformersBackend(settings)


def _check_fit(settings: KnowledgeSettings) -> None:
    from ...hardware import require_fit, this_machine

    machine = this_machine()
    require_fit(
        settings.model,
        four_bit=bool(re.search("awq|gptq|int4|4bit|fp4", settings.model, re.IGNORECASE)),
        machine=replace(machine, memory=machine.memory * settings.gpus),
        advice="Name a server with knowledge.base_url, choose a smaller knowledge.model as the "
        "recipe `demo` does, or try anyway with knowledge.check_fit=false.",
    )
