"""Documents that are translated while their senders ask how far they are. Held only in memory."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import Request
from starlette.exceptions import HTTPException

from keepup.run.glossary import Terms
from keepup.server.callers import caller
from keepup.server.service import Asked, Service, may_keep
from keepup.server.uploads import Upload
from producers import documents
from producers.documents.pieces import Piece
from producers.languages import Pair

logger = logging.getLogger(__name__)
MOST_OPEN, MOST_BYTES = 100, 500 << 20  # of jobs that are being translated; of all that are held
KEPT_FOR = 3600  # seconds, once it is done


@dataclass
class Job:
    stream: str
    owner: str | None
    upload: Upload
    pieces: list[Piece]
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    done: int = 0  # pieces
    result: bytes | None = None
    warnings: list[dict[str, str]] = field(default_factory=list)
    error: str | None = None
    ended: float | None = None
    task: asyncio.Task[None] | None = None

    def finished(self) -> bytes:
        if self.result is None:
            raise HTTPException(409, self.error or "it is still being translated")
        return self.result


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    async def start(
        self,
        request: Request,
        service: Service,
        upload: Upload,
        terms: Terms | None = None,
        rewrite: documents.Format | None = None,
    ) -> Job:
        """A file that can't be read is refused here."""
        held = [job for job in self._jobs.values() if not _is_old(job)]
        while sum(2 * len(job.upload.content) for job in held) > MOST_BYTES and held[0].ended:
            del held[0]
        self._jobs = {job.id: job for job in held}
        if sum(job.ended is None for job in held) >= MOST_OPEN:
            raise HTTPException(429, f"{MOST_OPEN} documents are waiting already; try again later")
        pieces = await on_file(upload, lambda p: documents.pieces_of(p, service.pair, rewrite))
        job = Job(service.name, caller(request).name, upload, pieces)
        job.task = asyncio.create_task(_work(job, service, may_keep(request), terms, rewrite))
        self._jobs[job.id] = job
        return job

    def get(self, request: Request, name: str) -> Job:
        job, who = self._jobs.get(name), caller(request)
        if not job or _is_old(job) or job.owner != who.name or not who.may(job.stream, "reader"):
            raise HTTPException(404, "there is no such document; they are kept for an hour")
        return job

    def remove(self, job: Job) -> None:
        if self._jobs.pop(job.id, None) and job.task:
            job.task.cancel()


async def on_file[T](upload: Upload, work: Callable[[Path], T]) -> T:
    def do() -> T:
        with upload.as_file() as path:
            return work(path)

    return await asyncio.to_thread(do)


async def written(
    upload: Upload,
    pair: Pair,
    translations: Sequence[str | None],
    rewrite: documents.Format | None = None,
) -> bytes:
    return await on_file(upload, lambda p: documents.translated(p, pair, translations, rewrite))


async def _work(
    job: Job, service: Service, keep: bool, terms: Terms | None, rewrite: documents.Format | None
) -> None:
    outputs: dict[Piece, str] = {}

    async def note(done: int) -> None:
        job.done = before + done

    try:
        for markup in False, True:
            own, before = [piece for piece in job.pieces if piece.markup == markup], job.done
            asked = Asked([(piece.text, "") for piece in own], markup, keep, terms)
            for piece, each in zip(own, (await service.in_turns(asked, note))[0], strict=True):
                outputs[piece] = each.text
                job.warnings += [w._asdict() | {"source": piece.text} for w in each.warnings]
            job.done = before + len(own)
        translations = [outputs[piece] for piece in job.pieces]
        job.result = await written(job.upload, service.pair, translations, rewrite)
    except Exception as error:
        logger.warning("a document failed: %r", error)
        job.error = f"the translation failed: {error}"
    job.ended = time.monotonic()


def _is_old(job: Job) -> bool:
    return job.ended is not None and time.monotonic() - job.ended > KEPT_FOR
