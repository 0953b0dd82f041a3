"""What a back end has to do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ..request import Request, Token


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
    tokens: Sequence[Token] = ()  # if they were asked for, and given


CUT_OFF = "cut off at knowledge.max_tokens"


class Backend(ABC):
    capacity: int  # how many jobs may be in flight

    @abstractmethod
    def exchange(self, jobs: Sequence[Job]) -> list[Reply]:
        """Take on `jobs`, and wait for the reply to at least one job in flight."""

    def close(self) -> None:  # noqa: B027
        """Give back all that the back end holds."""
