"""A thread that takes the requests that are waiting together."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue

from streams.errors import StreamError

type Handler[Job, Answer] = Callable[[list[Job]], Sequence[Answer]]  # an answer for each job

MOST_AT_ONCE = 64  # jobs
STOP_WITHIN = 5  # seconds; a thread that waits for a broker is left behind
CROWDED_FOR = 5  # seconds
REST = 0.2  # seconds, after a chore that found nothing to do


class Worker[Job, Answer]:
    def __init__(
        self, handle: Handler[Job, Answer], chore: Callable[[], bool] | None = None
    ) -> None:
        """The `chore` is a short step of work for when no job waits. It says if there is more."""
        self._handle, self._chore = handle, chore
        self._unanswered, self._crowded_until = 0, 0.0
        self._waiting: SimpleQueue[tuple[Job, Future[Answer]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    async def do(self, job: Job) -> Answer:
        """Jobs are done in order. One that is cancelled before its turn is never done."""
        future: Future[Answer] = Future()
        if self._unanswered:
            self._crowded_until = time.monotonic() + CROWDED_FOR
        self._unanswered += 1
        self._waiting.put((job, future))
        try:
            return await asyncio.wrap_future(future)
        finally:
            self._unanswered -= 1

    def is_crowded(self) -> bool:
        """Whether a job has lately had to wait for another."""
        return time.monotonic() < self._crowded_until

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(STOP_WITHIN)

    def _work(self) -> None:
        taken: list[tuple[Job, Future[Answer]] | None] = []
        while None not in taken:
            taken = [self._next()]
            while len(taken) < MOST_AT_ONCE and not self._waiting.empty():
                taken.append(self._waiting.get())
            if wanted := [
                item for item in taken if item and item[1].set_running_or_notify_cancel()
            ]:
                self._answer(wanted)

    def _next(self) -> tuple[Job, Future[Answer]] | None:
        rest = 0.0
        while self._chore:
            with suppress(Empty):
                return self._waiting.get(timeout=rest)
            rest = REST
            with suppress(Exception):  # the next job meets the same fault, and has someone to tell
                rest = 0 if self._chore() else REST
        return self._waiting.get()

    def _answer(self, wanted: list[tuple[Job, Future[Answer]]]) -> None:
        try:
            answers = self._handle([job for job, _ in wanted])
        except Exception as error:
            # Unless the log is at fault, which is the same for all, one job may be.
            if len(wanted) > 1 and not isinstance(error, StreamError):
                for item in wanted:
                    self._answer([item])
                return
            for _, future in wanted:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(wanted, answers, strict=True):
                future.set_result(answer)
