"""A thread that owns a log or a model, and takes the requests that are waiting together."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from queue import SimpleQueue
from typing import Generic, TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")
Handler = Callable[[list[Job]], Sequence[Answer]]  # an answer for each job

MOST_AT_ONCE = 64  # jobs
STOP_WITHIN = 5  # seconds; a thread that waits for a broker is left behind


class Worker(Generic[Job, Answer]):
    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Job, Future[Answer]] | None] = SimpleQueue()

    async def do(self, job: Job) -> Answer:
        """Jobs are done in order. One that is cancelled before its turn is never done."""
        future: Future[Answer] = Future()
        self._waiting.put((job, future))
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
        taken = [self._waiting.get()]
        while len(taken) < MOST_AT_ONCE and not self._waiting.empty():
            taken.append(self._waiting.get())
        wanted = [item for item in taken if item and item[1].set_running_or_notify_cancel()]
        try:
            answers = handle([job for job, _ in wanted]) if wanted else []
        except Exception as error:
            for _, future in wanted:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(wanted, answers, strict=True):
                future.set_result(answer)
        return None not in taken
