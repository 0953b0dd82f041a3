"""One thread runs the model, on whatever requests have queued while it was busy."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from itertools import islice
from threading import Condition, Thread

from ..data.dialogue import Passage
from ..inference.messages import Recognition
from ..inference.recognizer import EmotionRecognizer
from ..models.predictor import in_groups

# More turns in a batch would only make its first request wait longer.
BATCH_TURNS = 256

Recognitions = list[list[Recognition]]


class QueueFull(Exception):
    pass


@dataclass
class _Job:
    passages: Sequence[Passage]
    future: "Future[Recognitions]" = field(default_factory=Future)

    @property
    def turns(self) -> int:
        return sum(len(passage.turns) for passage in self.passages)


class Batcher:
    """`capacity` is how many requests may wait."""

    def __init__(self, recognizer: EmotionRecognizer, capacity: int) -> None:
        self.recognizer, self.capacity = recognizer, capacity
        self.waiting: deque[_Job] = deque()
        self._changed = Condition()
        self._closed = False
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, passages: Sequence[Passage]) -> "Future[Recognitions]":
        """A future that is cancelled gives up its place, or stops after the present pass."""
        job = _Job(passages)
        with self._changed:
            self.waiting = deque(job for job in self.waiting if not job.future.cancelled())
            if len(self.waiting) >= self.capacity:
                raise QueueFull
            self.waiting.append(job)
            self._changed.notify()
        return job.future

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.waiting or self._closed)
                if self._closed:
                    return
                jobs = [self.waiting.popleft()]
                room = BATCH_TURNS - jobs[0].turns
                while self.waiting and (room := room - self.waiting[0].turns) >= 0:
                    jobs.append(self.waiting.popleft())
            self._answer(jobs)

    def _answer(self, jobs: list[_Job]) -> None:
        """Run the jobs. Their futures stay pending, so that a client who leaves can cancel."""
        jobs = [job for job in jobs if not job.future.cancelled()]

        def go_on(_: float = 0) -> None:
            if self._closed or all(job.future.cancelled() for job in jobs):
                raise CancelledError

        found: list[Recognition] = []
        try:
            for group in in_groups((p for job in jobs for p in job.passages), BATCH_TURNS):
                go_on()
                found += self.recognizer.recognise(group, True, go_on)
        except CancelledError:
            return
        except Exception as error:
            if len(jobs) > 1:  # so that one request's fault is not its neighbours'
                for job in jobs:
                    self._answer([job])
            elif jobs[0].future.set_running_or_notify_cancel():
                jobs[0].future.set_exception(error)
            return
        remaining = iter(found)
        for job in jobs:
            results = [list(islice(remaining, len(p.turns))) for p in job.passages]
            if job.future.set_running_or_notify_cancel():
                job.future.set_result(results)
