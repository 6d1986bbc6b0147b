"""keepup's routes for documents: translated whole, or taken apart for a translator and put back."""

from pathlib import Path
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Json
from starlette.exceptions import HTTPException

from keepup.server.jobs import Job, Jobs, on_file, written
from keepup.server.protocols.asking import REFUSALS, Asked, read, takes_form
from keepup.server.streams import Streams
from keepup.server.uploads import File
from producers import documents
from trainer.text.protected import Protected
from trainer.text.reader import Reader


class Document(Asked):
    file: File


class Finished(Document):
    translations: Json[list[str | None]]
    """A JSON list, with one for each piece. Null leaves a piece as it is."""


class Progress(BaseModel):
    id: str
    state: Literal["translating", "done", "failed"]
    done: int
    total: int
    warnings: list[dict[str, str]]
    error: str | None


class Piece(BaseModel):
    """Its parts add up to its text. Those at odd places are sentences."""

    markup: bool
    parts: list[str]


def router(streams: Streams, jobs: Jobs) -> APIRouter:
    routes = APIRouter(prefix="/v1/documents", responses=REFUSALS)

    @routes.post("", status_code=202, openapi_extra=takes_form(Document))
    async def start(request: Request) -> Progress:
        """Begins to translate a file."""
        service, asked = await read(streams, request, "reader", Document)
        return _progress(await jobs.start(request, service, asked.file))

    @routes.post("/sentences", openapi_extra=takes_form(Document))
    async def sentences(request: Request) -> dict[str, list[Piece]]:
        """A file's pieces of text, each cut into sentences. Nothing is kept."""
        service, asked = await read(streams, request, "reader", Document)

        def cut(path: Path) -> list[Piece]:
            pieces = documents.pieces_of(path, service.pair)
            return [Piece(markup=m, parts=_parts(text, m, service.reader)) for text, m in pieces]

        return {"pieces": await on_file(asked.file, cut)}

    @routes.post("/write", openapi_extra=takes_form(Finished))
    async def write(request: Request) -> Response:
        """The file, with the given translations of its pieces. Nothing is kept."""
        service, asked = await read(streams, request, "reader", Finished)
        pieces = await on_file(asked.file, lambda path: documents.pieces_of(path, service.pair))
        if len(pieces) != len(asked.translations):
            raise HTTPException(400, f"translations: the file has {len(pieces)} pieces")
        return asked.file.answered_with(await written(asked.file, service.pair, asked.translations))

    @routes.get("/{name}")
    async def progress(request: Request, name: str) -> Progress:
        """How far it is."""
        return _progress(jobs.get(request, name))

    @routes.get("/{name}/result")
    async def result(request: Request, name: str) -> Response:
        """The translated file."""
        job = jobs.get(request, name)
        return job.upload.answered_with(job.finished())

    @routes.delete("/{name}", status_code=204)
    async def remove(request: Request, name: str) -> None:
        """Stops it, and forgets it."""
        jobs.remove(jobs.get(request, name))

    return routes


def _progress(job: Job) -> Progress:
    return Progress(
        id=job.id,
        state="failed" if job.error else "translating" if job.result is None else "done",
        done=job.done,
        total=len(job.pieces),
        warnings=job.warnings,
        error=job.error,
    )


def _parts(text: str, markup: bool, reader: Reader) -> list[str]:
    protected, parts = Protected(text, reader, markup), [""]
    for part, raw in zip(protected.parts, protected.raws, strict=True):
        if isinstance(part, str):
            parts[-1] += raw
        else:
            before, sentence, after = raw.partition(raw.strip())
            parts[-1:] = [parts[-1] + before, sentence, after]
    return parts
