"""Get a valid reply to each request into the cache, losing none that arrives."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from math import ceil

from ..core.errors import UserError
from ..core.progress import progress_bar
from .backends.choice import open_backend
from .backends.interface import Backend, Job, Reply
from .cache import Cache
from .request import Fields, Request
from .settings import KnowledgeSettings

log = logging.getLogger(__name__)

# With this many failures and fewer successes, the rest will fail too.
HOPELESS = 10


def distinct(requests: Iterable[Request], settings: KnowledgeSettings) -> dict[Request, str]:
    """Each request's key, sorted so that requests with a common prefix follow one another."""
    decoding = settings.decoding()
    ordered = sorted(set(requests), key=lambda r: (r.task, r.body, r.question))
    return {request: request.key(decoding) for request in ordered}


def answers_to(requests: Sequence[Request], settings: KnowledgeSettings) -> list[Fields | None]:
    """Start the LLM, ask it everything at once, and stop it."""
    with closing(Asker(settings)) as asker:
        return asker.answers(requests)


class Asker:
    """Starts the LLM when a reply is first missing from the cache, and keeps it until `close`.

    `piecemeal` is for many small calls: they go unreported, and each may have one failure.
    """

    def __init__(self, settings: KnowledgeSettings, piecemeal: bool = False) -> None:
        self.settings, self.piecemeal = settings, piecemeal
        self.cache_only = settings.is_imported
        self._backend: Backend | None = None

    def answers(self, requests: Sequence[Request]) -> list[Fields | None]:
        """The reply to each request, from the cache or else from the LLM; None where it failed."""
        if not requests:
            return []
        keys = distinct(requests, self.settings)
        with closing(Cache()) as cache:
            jobs = [
                Job(key, request, cache.failed_attempts(key))
                for request, key in keys.items()
                if not cache.find(self.settings.cache_keys(key))
            ]
            tolerated = len(keys) * self.settings.max_failure_rate
            if self.piecemeal:
                tolerated = ceil(tolerated)
            else:
                log.info(
                    "  %d distinct requests, %d in the cache", len(keys), len(keys) - len(jobs)
                )
            if jobs and not self.cache_only:
                try:
                    _Round(jobs, tolerated, self.settings, cache).run(self.backend())
                except BaseException:
                    self.close()  # it may have ended, or have jobs in flight
                    raise
            found = (cache.find(self.settings.cache_keys(keys[r])) for r in requests)
            return [entry[1] if entry else None for entry in found]

    def backend(self) -> Backend:
        try:
            self._backend = self._backend or open_backend(self.settings)
        except UserError as error:
            if not self.piecemeal or "knowledge.base_url" in str(error):
                raise
            advice = "If a server wrote this model's knowledge, name it in knowledge.base_url."
            raise UserError(f"{error}\n{advice}") from error
        return self._backend

    def close(self) -> None:
        backend, self._backend = self._backend, None
        if backend:
            backend.close()


class _Round:
    def __init__(
        self, jobs: list[Job], tolerated: float, settings: KnowledgeSettings, cache: Cache
    ) -> None:
        self.queue = deque(jobs)
        self.last_attempt = {job.key: job.attempt + settings.retries for job in jobs}
        self.tolerated = tolerated
        self.settings = settings
        self.cache = cache
        self.done = 0
        self.failures: Counter[str] = Counter()
        self.stopped: str | None = None

    def run(self, backend: Backend) -> None:
        in_flight = 0
        with progress_bar("knowledge", len(self.queue), "requests") as bar:
            # After a stop nothing more is sent, but replies on their way are still stored.
            while in_flight or (self.queue and not self.stopped):
                jobs = [] if self.stopped else self._take(backend.capacity - in_flight)
                in_flight += len(jobs)
                if in_flight:
                    replies = backend.exchange(jobs)
                    in_flight -= len(replies)
                    self._settle(replies)
                bar.update(self.done + self.failures.total() - bar.n)
        if self.stopped:
            raise UserError(
                f"Stopped asking {self.settings.model}: {self.stopped}.\n"
                "Every good reply is kept, and the same command goes on from there."
            )
        if self.failures:
            log.warning("%s. They are left out.", self._failure_summary())

    def _take(self, count: int) -> list[Job]:
        jobs: list[Job] = []
        while self.queue and len(jobs) < count:
            job = self.queue.popleft()
            if not self.cache.find(self.settings.cache_keys(job.key)):
                jobs.append(job)
            else:
                self.done += 1  # by another run that shares the cache
        return jobs

    def _settle(self, replies: list[Reply]) -> None:
        good = []
        for reply in replies:
            job = reply.job
            if reply.fatal:
                self.stopped = self.stopped or reply.failure
            elif reply.failure:
                self._retry(job, reply.failure)
            else:
                key = self.settings.server_key(job.key) if reply.adapted else job.key
                try:
                    fields = job.request.parse(reply.text, reply.tokens)
                    good.append((key, self.settings.model, fields))
                except ValueError as error:
                    self._retry(job, str(error))
        self.cache.store(good)
        self.done += len(good)
        failed = self.failures.total()
        hopeless = (
            failed >= HOPELESS and failed > self.done and self.settings.max_failure_rate < 0.5
        )
        if not self.stopped and (failed > self.tolerated or hopeless):
            self.stopped = (
                f"{self._failure_summary()}, and knowledge.max_failure_rate is "
                f"{self.settings.max_failure_rate:g}"
            )

    def _retry(self, job: Job, cause: str) -> None:
        if job.attempt < self.last_attempt[job.key]:
            self.queue.appendleft(replace(job, attempt=job.attempt + 1))
        else:
            self.cache.record_failure(job.key, job.attempt + 1, cause)
            self.failures[cause] += 1

    def _failure_summary(self) -> str:
        causes = "; ".join(f"{count} x {cause}" for cause, count in self.failures.most_common(3))
        tries = self.settings.retries + 1
        return f"{self.failures.total()} requests failed {tries} times each ({causes})"
