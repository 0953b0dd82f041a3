"""What a back end has to do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import UserError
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
    adapted: bool = False  # a server did not take the request as the settings have it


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
        from .server.backend import ServerBackend

        return ServerBackend(settings)
    if settings.extra_body:
        raise UserError("knowledge.extra_body is for a server. Name one in knowledge.base_url.")
    if settings.check_fit:
        _check_fit(settings)
    if name == "vllm":
        from .vllm import VllmBackend

        return VllmBackend(settings)
    from .transformers import TransformersBackend

    return TransformersBackend(settings)


def _check_fit(settings: KnowledgeSettings) -> None:
    from ...hardware import this_machine
    from ...model.fit import require_fit
    from ...model.loading import load_config

    machine = this_machine()
    require_fit(
        load_config(settings.model, settings.revision),
        nf4=False,
        machine=replace(machine, memory=machine.memory * settings.gpus),
        advice="Name a server with knowledge.base_url, choose a smaller knowledge.model as the "
        "recipe `demo` does, or try anyway with knowledge.check_fit=false.",
    )
