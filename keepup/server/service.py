"""What every protocol asks for: translations, a place for edits, and how the run stands.

Each has a thread and a log of its own, so that an edit never waits for a translation. Long requests
have a thread too, so that a short one never waits for them.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple

from fastapi import Request
from starlette.exceptions import HTTPException

from keepup.run import glossary
from keepup.run.folder import Run
from keepup.run.shown import Shown
from keepup.run.status import segments_in
from keepup.server.callers import caller
from keepup.server.edits import KEY, Edit
from keepup.server.scheduler import Worker
from streams.errors import StreamError
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import Segment, as_entry
from trainer.memory import patience
lazy from keepup.run.live import LiveView
lazy from trainer.text.reader import Reader
lazy from trainer.translator import Translation

Text = tuple[str, str]  # with the start of its translation, as far as a translator has typed it
Translated = tuple[list["Translation"], int]  # with the model's version

LOG_WITHIN = 4  # seconds; we promise an answer in five
TURN = 2000  # characters of a long request that are translated before others get their turn
SHORT = 400  # characters in a request, at most
PATIENCE = 0.6  # seconds that a sentence waits for what a backlog has left unread


class Asked(NamedTuple):
    texts: list[Text]
    markup: bool = False  # whether their sender calls them HTML or XML
    keep: bool = True  # whether the answers are noted, for the corrections to be scored on
    terms: glossary.Terms | None = None  # a client's own, beside the stream's


class Service:
    """Of one stream."""

    def __init__(self, run: Run) -> None:
        self.run, self.name, self.pair = run, run.stream, run.settings.languages
        self.failing = False  # whether the last translation failed

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            run, enter = self.run, stack.enter_context
            log, self._shown = enter(run.log(patient=False)), enter(closing(Shown(run.folder)))
            interpreter = enter(run.interpreter(log))
            self._live = LiveView(run, log, interpreter, loader=enter(ThreadPoolExecutor(1)))
            self._short = enter(closing(Worker(self._keep_up, self._work_ahead)))
            self._long = enter(closing(Worker(self._translate)))
            # Patient, so that an edit whose fate is unknown can't land after a later one.
            write = partial(self._write, enter(run.log()))
            write([])  # connects, so that the first edit is as quick as the rest
            self._writer = enter(closing(Worker(write)))
            self._reader = enter(closing(Worker(partial(_read, enter(run.log()), interpreter))))
            yield

    async def translate(
        self,
        request: Request,
        texts: Sequence[str],
        markup: bool = False,
        prefixes: Sequence[str] = (),
        keep: bool = True,
        terms: glossary.Terms | None = None,
    ) -> Translated:
        async def go_on(done: int) -> None:
            if await request.is_disconnected():
                raise HTTPException(408, "the client left")

        asked = list(zip(texts, prefixes or [""] * len(texts), strict=True))
        return await self.in_turns(Asked(asked, markup, keep and may_keep(request), terms), go_on)

    async def in_turns(self, asked: Asked, between: Callable[[int], Awaitable[None]]) -> Translated:
        """`between` is told how many of the texts are done."""
        outputs: dict[Text, Translation] = {}
        version, times = self._live.choice.state.version, Counter(asked.texts)
        worker = self._short if sum(len(text) for text, _ in asked.texts) <= SHORT else self._long
        for turn in _turns(asked.texts):
            if outputs:
                await between(sum(map(times.__getitem__, outputs)))
            translated, version = await worker.do(asked._replace(texts=turn))
            outputs.update(zip(turn, translated, strict=True))
        return [outputs[each] for each in asked.texts], version

    async def can_translate(self) -> bool:
        """It is tried only after a failure, since a busy server would look like a broken one."""
        if self.failing:
            with suppress(Exception):
                await _promptly(self._short.do(Asked([("A test.", "")], keep=False)))
        return not self.failing

    @property
    def reader(self) -> Reader:
        return self._live.reader

    async def promptly[T](self, work: Callable[[Log, Interpreter], T]) -> T:
        """Short work on the log, which is up to date. One is done at a time."""
        return await _promptly(self._reader.do(work))

    async def at_length[T](self, work: Callable[[Log, Interpreter], T]) -> T:
        def do() -> T:
            with self.run.log(patient=False) as log, self.run.interpreter(log) as interpreter:
                return work(log, interpreter)

        return await asyncio.to_thread(do)

    async def change_glossary(
        self, terms: glossary.Terms, by: str, whole: bool = False
    ) -> glossary.Terms:
        """Returns the glossary as it was, once the change is durable."""
        return await self.promptly(partial(glossary.change, terms=terms, whole=whole, by=by))

    async def teach(self, request: Request, edits: Sequence[Edit]) -> list[str]:
        """Returns their ids once they are durable. A named key decides their author."""
        segments: list[Segment] = await asyncio.to_thread(list, map(Edit.segment, edits))
        for segment in segments:
            segment.author = caller(request).name or segment.author
        await _promptly(self._writer.do(segments))
        return [str(segment.id) for segment in segments]

    async def counts(self) -> dict[str, int]:
        return await self.promptly(self._count)

    def _work_ahead(self) -> bool:
        with patience.limited(PATIENCE):  # a pair may be a whole chapter
            return self._live.work_ahead()

    def _keep_up(self, jobs: list[Asked]) -> list[Translated]:
        """Reading keys costs more than translating, so with it a queue would only grow."""
        return self._translate(jobs, self._short.is_crowded)

    def _translate(self, jobs: list[Asked], in_a_hurry: patience.Check = bool) -> list[Translated]:
        try:
            now, outputs = self._live.now(), dict[int, list["Translation"]]()
            # Those with the same terms, which are mostly none, are one batch.
            for _, group in groupby(enumerate(jobs), lambda each: each[1].terms):
                own = dict(group)
                asked = [(t, job.markup, prefix) for job in own.values() for t, prefix in job.texts]
                with patience.limited(PATIENCE, in_a_hurry):
                    done = iter(now.answer(asked, next(iter(own.values())).terms))
                outputs |= {at: list(islice(done, len(job.texts))) for at, job in own.items()}
        except Exception:
            self.failing = True
            raise
        self.failing = False
        # What goes on from a prefix is partly the translator's own, and so is not scored as ours.
        self._shown.note(
            (text, output.text)
            for at, job in enumerate(jobs)
            for (text, prefix), output in zip(job.texts, outputs[at], strict=True)
            if job.keep and not prefix
        )
        return [(each, now.version) for each in outputs.values()]

    def _write(self, log: Log, jobs: list[list[Segment]]) -> list[None]:
        edits = [self._shown.fill_in(edit) for edits in jobs for edit in edits]
        log.append("segments", [as_entry(edit, KEY) for edit in edits])
        self._shown.used(edits)
        return [None] * len(jobs)

    def _count(self, log: Log, interpreter: Interpreter) -> dict[str, int]:
        choice = self._live.choice
        segments, learned = segments_in(interpreter, choice.progress), choice.progress.learned
        counts = {"version": choice.state.version, "segments": segments, "learned": learned}
        return counts | {"lag": segments - learned}


def may_keep(request: Request) -> bool:
    return "no-store" not in request.headers.get("cache-control", "").lower()


def _read(log: Log, interpreter: Interpreter, jobs: list[Callable]) -> list[Any]:
    interpreter.catch_up(log)
    return [job(log, interpreter) for job in jobs]


async def _promptly[T](work: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(work, LOG_WITHIN)
    except TimeoutError:
        raise StreamError(f"the log did not answer within {LOG_WITHIN} s; try again") from None


def _turns(texts: Sequence[Text]) -> Iterator[list[Text]]:
    """Texts of like length go together, since a batch takes as long as its longest."""
    turn, size = [], 0
    for text in sorted(dict.fromkeys(texts), key=lambda text: len(text[0])):
        turn.append(text)
        size += len(text[0])
        if size >= TURN:
            yield turn
            turn, size = [], 0
    if turn:
        yield turn
