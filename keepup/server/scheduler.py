"""A thread that owns a log or a model, and takes the requests that are waiting together."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")
Handler = Callable[[list[Job]], Sequence[Answer]]  # an answer for each job

MOST_AT_ONCE = 64  # jobs
STOP_WITHIN = 5  # seconds; a thread that waits for a broker is left behind
REST = 0.2  # seconds, after a chore that found nothing to do


class Worker(Generic[Job, Answer]):
    def __init__(self, chore: Callable[[], bool] | None = None) -> None:
        """The `chore` is a short step of work for when no job waits. It says if there is more."""
        self._chore = chore
        self._waiting: SimpleQueue[tuple[Job, Future[Answer], bool] | None] = SimpleQueue()

    async def do(self, job: Job, long: bool = False) -> Answer:
        """Jobs are done in order, but of those that wait together, the `long` ones come last.

        One that is cancelled before its turn is never done.
        """
        future: Future[Answer] = Future()
        self._waiting.put((job, future, long))
        return await asyncio.wrap_future(future)

    @contextmanager
    def running(self, opened: AbstractContextManager[Handler[Job, Answer]]) -> Iterator[None]:
        """`opened` is entered on the worker's thread, and its failure is raised here."""
        ready: Future[None] = Future()

        def work() -> None:
            try:
                with opened as handle:
                    ready.set_result(None)
                    while self._do_waiting(handle):
                        pass
            except Exception as error:
                if ready.done():
                    raise
                ready.set_exception(error)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            yield ready.result()
        finally:
            self._waiting.put(None)
            thread.join(STOP_WITHIN)

    def _do_waiting(self, handle: Handler[Job, Answer]) -> bool:
        """Says whether to go on."""
        taken = [self._next()]
        while len(taken) < MOST_AT_ONCE and not self._waiting.empty():
            taken.append(self._waiting.get())
        for long in (False, True):
            alike = [item[:2] for item in taken if item and item[2] == long]
            if wanted := [item for item in alike if item[1].set_running_or_notify_cancel()]:
                _answer(handle, wanted)
        return None not in taken

    def _next(self) -> tuple[Job, Future[Answer], bool] | None:
        rest = 0.0
        while self._chore:
            with suppress(Empty):
                return self._waiting.get(timeout=rest)
            rest = REST
            with suppress(Exception):  # the next job meets the same fault, and has someone to tell
                rest = 0 if self._chore() else REST
        return self._waiting.get()


def _answer(handle: Handler[Job, Answer], wanted: list[tuple[Job, Future[Answer]]]) -> None:
    try:
        answers = handle([job for job, _ in wanted])
    except Exception as error:
        for _, future in wanted:
            future.set_exception(error)
    else:
        for (_, future), answer in zip(wanted, answers, strict=True):
            future.set_result(answer)
