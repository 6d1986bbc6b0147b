"""keepup's routes for finding and undoing, and for looking after a stream."""

import asyncio
import json
from datetime import date
from functools import partial
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from keepup.run import commands, erasure, retracting, settings, status
from keepup.run.backup import back_up
from keepup.run.finding import Search, as_row
from keepup.run.importing import import_files
from keepup.server.callers import caller
from keepup.server.fields import MOST_TEXTS, MaybeEmpty
from keepup.server.protocols.asking import REFUSALS, Asked, read, takes, takes_form, takes_query
from keepup.server.refusals import users_fault
from keepup.server.streams import Streams
from keepup.server.uploads import File
from producers.replay import Selection
from streams.evaluations import now
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import Id

MOST_SHOWN = 20  # pairs of a preview
Row = dict[str, Any]


class _Dated(Asked):
    author: MaybeEmpty | None = None
    since: date | None = Field(None, alias="from")
    until: date | None = None


class Find(_Dated):
    text: MaybeEmpty | None = None
    live: bool = False
    """Only what was sent as an edit, and nothing imported or replayed."""
    skip: int = Field(0, ge=0, le=1 << 40)
    limit: int = Field(50, ge=1, le=MOST_TEXTS)


class Retract(_Dated):
    ids: Annotated[list[Id], Field(max_length=MOST_TEXTS)] = []  # noqa: RUF012
    keep_weights: bool = False
    preview: bool = False
    """Says what would be done, and does nothing."""


class Erase(Asked):
    ids: Annotated[list[Id], Field(min_length=1, max_length=MOST_TEXTS)]
    preview: bool = False


class Undone(BaseModel):
    count: int
    pairs: list[Row]
    same_text: list[str]
    weights: int | None
    learned_again: int
    out_of_reach: list[str] = []


class Rollback(Asked):
    to: int = Field(ge=0)


class Configure(Asked):
    settings: dict[str, Any]
    """By their dotted names, such as `{"decoding.beam": 4}`."""


class Import(Asked):
    file: File
    train: bool = False


def router(streams: Streams) -> APIRouter:
    routes = APIRouter(prefix="/v1", responses=REFUSALS)

    @routes.get("/find", openapi_extra=takes_query(Find))
    async def find(request: Request) -> dict[str, list[Row]]:
        """The pairs that count, newest first."""
        service, asked = await read(streams, request, "translator", Find)
        search = Search(asked.text, asked.author or None, asked.since, asked.until, asked.live)

        def found(log: Log, interpreter: Interpreter) -> list[Row]:
            pairs = search.pairs(interpreter.served(service.run.progress().position), True)
            return [*map(as_row, islice(pairs, asked.skip, asked.skip + asked.limit))]

        return {"pairs": await service.at_length(found)}

    async def undo(request: Request, model: type[Retract | Erase]) -> Undone:
        erase = model is Erase
        service, asked = await read(streams, request, "admin" if erase else "translator", model)
        run, who, search, keep_weights = service.run, caller(request), Search(), False
        if isinstance(asked, Retract):
            search = Search(None, asked.author or None, asked.since, asked.until)
            keep_weights = asked.keep_weights
            if not who.may(service.name, "admin"):
                if not asked.ids or asked.author not in (None, who.name):
                    raise HTTPException(403, "a translator retracts only her own edits, by id")
                search, keep_weights = Search(author=who.name), True
            if not (asked.ids or search.author):
                raise HTTPException(400, "give ids, or an author")
        elif run.settings.kafka:
            raise HTTPException(409, erasure.STOP_FIRST)

        def work(log: Log, interpreter: Interpreter) -> retracting.Retraction:
            with users_fault():
                plan = retracting.plan(
                    run, interpreter, asked.ids, search, keep_weights=keep_weights, erase=erase
                )
            if not asked.preview:
                plan.send(run, log, interpreter, who.signature)
            return plan

        plan = await service.at_length(work)
        return Undone(
            count=len(plan.pairs),
            pairs=[*map(as_row, plan.pairs[:MOST_SHOWN])] if asked.preview else [],
            same_text=[pair.id for pair in plan.twins[:MOST_SHOWN]],
            weights=plan.weights,
            learned_again=plan.again,
            out_of_reach=erasure.out_of_reach(run) if erase else [],
        )

    @routes.post("/retract", openapi_extra=takes(Retract))
    async def retract(request: Request) -> Undone:
        """Takes pairs out of the memory and, for an admin, out of the weights."""
        return await undo(request, Retract)

    @routes.post("/erase", status_code=202, openapi_extra=takes(Erase))
    async def erase(request: Request) -> Undone:
        """Retracts at once. The text is gone from the files when `/v1/status` stops `erasing`."""
        return await undo(request, Erase)

    @routes.get("/status", openapi_extra=takes_query())
    async def state(request: Request) -> Row:
        """As `keepup status --json`."""
        return await asyncio.to_thread(status.status, streams.choose(request, "translator").run)

    @routes.get("/history", openapi_extra=takes_query())
    async def history(request: Request) -> dict[str, list[Row]]:
        """As `keepup history --json`."""
        run = streams.choose(request, "translator").run
        return {"history": await asyncio.to_thread(status.history, run)}

    @routes.get("/authors", openapi_extra=takes_query())
    async def authors(request: Request) -> dict[str, list[Row]]:
        """Each author's scored sentences and words, and the words saved over the frozen model."""
        service = streams.choose(request, "admin")
        found = await service.at_length(lambda _, pairs: status.by_author(service.run, pairs))
        return {"authors": found}

    @routes.post("/rollback", openapi_extra=takes(Rollback))
    async def rollback(request: Request) -> Row:
        """Returns to a kept version: its weights and its memory."""
        service, asked = await read(streams, request, "admin", Rollback)
        with users_fault():
            by = caller(request).signature
            await asyncio.to_thread(commands.roll_back, service.run, asked.to, by)
        return {"version": asked.to}

    @routes.post("/settings", status_code=202, openapi_extra=takes(Configure))
    async def configure(request: Request) -> Row:
        """Changes settings, from when the trainer gets there. Gives all changes so far."""
        service, asked = await read(streams, request, "admin", Configure)
        given = asked.settings.items()
        with users_fault():
            changes = settings.assigned(
                [f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in given]
            )
            by = caller(request).signature
            return {
                "changed": await asyncio.to_thread(commands.configure, service.run, changes, by)
            }

    @routes.post("/import", openapi_extra=takes_form(Import))
    async def import_(request: Request) -> dict[str, int]:
        """As `keepup import`, for a file of up to 10 MB, which may be gzipped."""
        service, asked = await read(streams, request, "admin", Import)
        with asked.file.as_file() as path, users_fault():
            work = partial(import_files, service.run, Selection([path]), asked.train)
            added, found = await asyncio.to_thread(work)
        return {"imported": added, "read": found}

    @routes.post("/backup", openapi_extra=takes(Asked))
    async def backup(request: Request) -> Row:
        """Copies the run to a new folder beside it, and gives that folder's name."""
        run = (await read(streams, request, "admin", Asked))[0].run
        folder = run.folder.resolve()
        out = folder.with_name(f"{folder.name}.backup-{now():%Y%m%d-%H%M%S}")
        await asyncio.to_thread(back_up, run, out)
        return {"folder": out.name}

    return routes
