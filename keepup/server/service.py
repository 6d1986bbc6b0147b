"""What every protocol asks for: translations, a place for edits, and how the run stands.

Each has a thread and a log of its own, so that an edit never waits for a translation. Long requests
have a thread too, so that a short one never waits for them.
"""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from fastapi import Request
from starlette.exceptions import HTTPException

from keepup.run import glossary
from keepup.run.folder import Run
from keepup.run.shown import Shown
from keepup.run.status import segments_in
from keepup.server.edits import KEY, Edit
from keepup.server.scheduler import Worker
from producers.languages import language
from streams.errors import StreamError
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import Segment, as_entry
from trainer.text.protected import plain

if TYPE_CHECKING:
    from trainer.translator import Translation

T = TypeVar("T")
Text = tuple[str, str]  # with the start of its translation, as far as a translator has typed it
Asked = tuple[list[Text], bool]  # texts, and whether their sender calls them HTML or XML
Translated = tuple[list["Translation"], int]  # with the model's version

LOG_WITHIN = 4  # seconds; we promise an answer in five
TURN = 2000  # characters of a long request that are translated before others get their turn
SHORT = 400  # characters in a request, at most


class Service:
    def __init__(self, run: Run) -> None:
        self._run, self.pair = run, run.settings.languages
        self.stopped_roles: list[str] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        import torch  # which no refusal should wait for

        from keepup.run.live import LiveView

        # Half, since threads that share a core with the trainer's hold each other up at every step.
        torch.set_num_threads(max(1, torch.get_num_threads() // 2))
        with ExitStack() as stack:
            run, enter = self._run, stack.enter_context
            log, self._shown = enter(run.log(patient=False)), enter(closing(Shown(run.folder)))
            interpreter = enter(run.interpreter(log))
            self._live = LiveView(run, log, interpreter, loader=enter(ThreadPoolExecutor(1)))
            self._short = enter(closing(Worker(self._translate, self._live.work_ahead)))
            self._long = enter(closing(Worker(self._translate)))
            # Patient, so that an edit whose fate is unknown can't land after a later one.
            write = partial(self._write, enter(run.log()))
            write([])  # connects, so that the first edit is as quick as the rest
            self._writer = enter(closing(Worker(write)))
            self._counter = enter(
                closing(Worker(partial(self._count, enter(run.log()), interpreter)))
            )
            change = partial(_change_glossary, enter(run.log()), interpreter)
            self._glossary = enter(closing(Worker(change)))
            yield

    def check_pair(self, source: str | None, target: str | None) -> None:
        """A side that is not named is taken to be ours."""
        ours = self.pair
        asked = (ours[0] if source == "auto" else source or ours[0], target or ours[1])
        if tuple(map(language, asked)) != ours:
            message = f"this server translates {ours[0]} to {ours[1]}, not {' to '.join(asked)}"
            raise HTTPException(400, message)

    async def translate(
        self,
        request: Request,
        texts: Sequence[str],
        markup: bool = False,
        prefixes: Sequence[str] = (),
    ) -> Translated:
        asked = list(zip(texts, prefixes or [""] * len(texts), strict=True))
        outputs: dict[Text, Translation] = {}
        worker = self._short if sum(map(len, texts)) <= SHORT else self._long
        for turn in _turns(asked):
            if outputs and await request.is_disconnected():
                raise HTTPException(408, "the client left")
            translated, version = await worker.do((turn, markup))
            outputs.update(zip(turn, translated, strict=True))
        return [outputs[each] for each in asked], version

    async def change_glossary(self, terms: glossary.Terms, whole: bool = False) -> glossary.Terms:
        """Returns the glossary as it was, once the change is durable."""
        return await _promptly(self._glossary.do((terms, whole)))

    async def teach(self, edits: Sequence[Edit]) -> list[str]:
        """Returns their ids once they are durable."""
        segments: list[Segment] = await asyncio.to_thread(list, map(Edit.segment, edits))
        await _promptly(self._writer.do(segments))
        return [str(segment.id) for segment in segments]

    async def counts(self) -> dict[str, int]:
        return await _promptly(self._counter.do(None))

    def _translate(self, jobs: list[Asked]) -> list[Translated]:
        asked = [(text, markup, prefix) for texts, markup in jobs for text, prefix in texts]
        outputs = (now := self._live.now()).answer(asked)
        # What goes on from a prefix is partly the translator's own, and so is not scored as ours.
        ours = (each for each in zip(asked, outputs, strict=True) if not each[0][2])
        self._shown.note((plain(text), plain(output.text)) for (text, _, _), output in ours)
        done = iter(outputs)
        return [(list(islice(done, len(texts))), now.version) for texts, _ in jobs]

    def _write(self, log: Log, jobs: list[list[Segment]]) -> list[None]:
        edits = [self._shown.fill_in(edit) for edits in jobs for edit in edits]
        log.append("segments", [as_entry(edit, KEY) for edit in edits])
        self._shown.used(edits)
        return [None] * len(jobs)

    def _count(self, log: Log, interpreter: Interpreter, jobs: list[None]) -> list[dict[str, int]]:
        interpreter.catch_up(log)
        choice = self._live.choice
        segments, learned = segments_in(interpreter, choice.progress), choice.progress.learned
        counts = {"version": choice.state.version, "segments": segments, "learned": learned}
        return [counts | {"lag": segments - learned}] * len(jobs)


def _change_glossary(
    log: Log, interpreter: Interpreter, jobs: list[tuple[glossary.Terms, bool]]
) -> list[glossary.Terms]:
    return [glossary.change(log, interpreter, *job) for job in jobs]


async def _promptly(work: Awaitable[T]) -> T:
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
