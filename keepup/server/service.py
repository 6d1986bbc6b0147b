"""What every protocol asks for: translations, a place for edits, and how the run stands.

Each has a thread and a log of its own, so that an edit never waits for a translation.
"""

import asyncio
import time
from collections.abc import Awaitable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import islice
from typing import TypeVar

from fastapi import Request
from starlette.exceptions import HTTPException

from keepup.run.folder import Run
from keepup.run.status import segments_in
from keepup.server.edits import Edit, Placements
from keepup.server.scheduler import Handler, Worker
from keepup.server.tags import Marked, translate_marked
from producers.languages import language
from streams.errors import StreamError
from streams.log import Entry, Log

T = TypeVar("T")
Asked = tuple[list[str], bool]  # texts, and whether their sender calls them HTML or XML
Translated = tuple[list[str], int]  # with the model's version

LOG_WITHIN = 4  # seconds; we promise an answer in five
TURN = 2000  # characters of a long request that are translated before others get their turn


class Service:
    def __init__(self, run: Run) -> None:
        self._run, self.pair = run, run.settings.languages
        self.stopped_roles: list[str] = []
        self._translator: Worker[Asked, Translated] = Worker(lambda: self._model.prepare())
        self._writer: Worker[list[Entry], None] = Worker()
        self._counter: Worker[None, dict[str, int]] = Worker()

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            self._translator.running(self._translating()),
            self._writer.running(_writing(self._run)),
            self._counter.running(self._counting()),
        ):
            yield

    def check_pair(self, source: str | None, target: str | None) -> None:
        """A side that is not named is taken to be ours."""
        ours = self.pair
        asked = (ours[0] if source == "auto" else source or ours[0], target or ours[1])
        if tuple(map(language, asked)) != ours:
            message = f"this server translates {ours[0]} to {ours[1]}, not {' to '.join(asked)}"
            raise HTTPException(400, message)

    async def translate(
        self, request: Request, texts: Sequence[str], markup: bool = False
    ) -> Translated:
        outputs: dict[str, str] = {}
        for turn in _turns(texts):
            if outputs and await request.is_disconnected():
                raise HTTPException(408, "the client left")
            long = sum(map(len, turn)) > TURN // 2
            translated, version = await self._translator.do((turn, markup), long)
            outputs.update(zip(turn, translated, strict=True))
        return [outputs[text] for text in texts], version

    async def teach(self, edits: Sequence[Edit]) -> list[str]:
        """Returns their ids once they are durable."""
        logged = await asyncio.to_thread(list, map(Edit.logged, edits))
        await _promptly(self._writer.do([entry for _, entry in logged]))
        return [name for name, _ in logged]

    async def counts(self) -> dict[str, int]:
        return await _promptly(self._counter.do(None))

    @contextmanager
    def _translating(self) -> Iterator[Handler[Asked, Translated]]:
        with (
            self._run.log(patient=False) as log,
            closing(Placements(log, self._run.folder / "placements.sqlite")) as placements,
            ThreadPoolExecutor(1) as loader,
        ):
            self._model = _Translator(self._run, log, placements, loader)
            yield self._model.translate

    @contextmanager
    def _counting(self) -> Iterator[Handler[None, dict[str, int]]]:
        with self._run.log() as log:

            def count(jobs: list[None]) -> list[dict[str, int]]:
                progress = self._model.served.progress
                segments, learned = segments_in(log, progress), progress.learned
                counts = {"version": progress.version, "segments": segments, "learned": learned}
                return [counts | {"lag": segments - learned}] * len(jobs)

            yield count


async def _promptly(work: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(work, LOG_WITHIN)
    except TimeoutError:
        raise StreamError(f"the log did not answer within {LOG_WITHIN} s; try again") from None


def _turns(texts: Sequence[str]) -> Iterator[list[str]]:
    """Texts of like length go together, since a batch takes as long as its longest."""
    turn, size = [], 0
    for text in sorted(dict.fromkeys(texts), key=len):
        turn.append(text)
        size += len(text)
        if size >= TURN:
            yield turn
            turn, size = [], 0
    if turn:
        yield turn


@contextmanager
def _writing(run: Run) -> Iterator[Handler[list[Entry], None]]:
    # Patient, so that an edit whose fate is unknown can't land after a later one.
    with run.log() as log:

        def write(jobs: list[list[Entry]]) -> list[None]:
            log.append("segments", [entry for entries in jobs for entry in entries])
            return [None] * len(jobs)

        write([])  # connects, so that the first edit is as quick as the rest
        yield write


class _Translator:
    def __init__(self, run: Run, log: Log, placements: Placements, loader: Executor) -> None:
        import torch  # which no refusal should wait for

        from keepup.run.live import LiveView

        # Half, since threads that share a core with the trainer's hold each other up at every step.
        torch.set_num_threads(max(1, torch.get_num_threads() // 2))
        self.served, self._placements = LiveView(run, log, loader=loader), placements
        self._placements.refresh()
        self._failure, self._failed_at = "", -1.0

    def prepare(self) -> bool:
        """A little of what the next request would have to wait for. Says if there is more."""
        self._refresh()
        self._placements.save()
        return self.served.read_ahead()

    def translate(self, jobs: list[Asked]) -> list[Translated]:
        self._refresh()
        marked = [Marked(text, markup) for texts, markup in jobs for text in texts]
        asked = (text for texts, _ in jobs for text in texts)
        outputs = zip(asked, translate_marked(marked, self.served.translate), strict=True)
        done = (self._placements.find(text, plain) or guess for text, (plain, guess) in outputs)
        return [(list(islice(done, len(texts))), self.served.version) for texts, _ in jobs]

    def _refresh(self) -> None:
        # Requests that came while we waited for the log are not made to wait as long again.
        if time.monotonic() < self._failed_at + 1:
            raise StreamError(self._failure)
        try:
            self.served.refresh()
            self._placements.refresh()
        except StreamError as error:
            self._failure, self._failed_at = str(error), time.monotonic()
            raise
