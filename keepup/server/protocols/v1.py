"""keepup's own routes for translating and teaching."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from keepup.run.access_keys import Role
from keepup.server import sign_in
from keepup.server.callers import caller
from keepup.server.edits import Edit
from keepup.server.fields import SOME, MaybeEmpty, Texts
from keepup.server.protocols.asking import REFUSALS, Asked, read, takes, takes_query
from keepup.server.service import Service
from keepup.server.streams import VITAL, Streams
from trainer.text.checks import Kind


class TranslateRequest(Asked):
    texts: Texts
    prefixes: Annotated[list[MaybeEmpty], SOME] | None = None
    """For each text, what a translator has typed so far. Its translation goes on from there."""
    markup: bool = False
    """Says that the texts are HTML or XML, where that does not show."""
    keep: bool = True
    """If false, nothing of this request is stored."""


class EditsRequest(Asked):
    edits: Annotated[list[Edit], SOME]


class Match(BaseModel):
    id: str
    source: str
    target: str
    score: float


class TermUse(BaseModel):
    source: str
    target: str


class Fault(BaseModel):
    kind: Kind
    text: str


class Details(BaseModel):
    matches: list[Match]
    terms: list[TermUse]
    warnings: list[Fault]


class Translations(BaseModel):
    translations: list[str]
    details: list[Details]
    version: int


class Accepted(BaseModel):
    ids: list[str]


class StreamHealth(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    stream: str
    pair: str
    translates: bool
    version: int
    segments: int
    learned: int
    lag: int
    """Segments in the log that the serving checkpoint has not learned."""


class Health(StreamHealth):
    """The fields of one stream are those of the first."""

    status: Literal["ok", "degraded", "failing"]
    stopped: list[str]
    """Roles that ended, and wait to be started again."""
    streams: list[StreamHealth]


class Access(BaseModel):
    stream: str
    pair: str
    role: Role


class Me(BaseModel):
    name: str | None
    signed_in: bool
    streams: list[Access]


def router(streams: Streams) -> APIRouter:
    routes = APIRouter(responses=REFUSALS)

    @routes.post("/v1/translate", openapi_extra=takes(TranslateRequest))
    async def translate(request: Request) -> Translations:
        """Translates texts, and keeps their inline tags."""
        service, asked = await read(streams, request, "reader", TranslateRequest)
        if (prefixes := asked.prefixes or []) and len(prefixes) != len(asked.texts):
            raise HTTPException(400, 'prefixes: give one for each text, with "" for none')
        done, version = await service.translate(
            request, asked.texts, asked.markup, prefixes, asked.keep
        )
        details = [Details(**each.details()) for each in done]
        return Translations(
            translations=[each.text for each in done], details=details, version=version
        )

    @routes.post("/v1/edits", status_code=202, openapi_extra=takes(EditsRequest))
    async def edits(request: Request) -> Accepted:
        """Answers once the edits are durable. From then on each source gets its target back."""
        service, asked = await read(streams, request, "translator", EditsRequest)
        return Accepted(ids=await service.teach(request, asked.edits))

    @routes.get("/v1/me")
    async def me(request: Request) -> Me:
        """The key's name, and the streams that it opens."""
        who = caller(request)
        own = [
            Access(stream=each.name, pair="-".join(each.pair), role=who.roles[each.name])
            for each in streams.open_to(request)
        ]
        return Me(name=who.name, signed_in=bool(sign_in.cookie(request)), streams=own)

    @routes.get("/health", openapi_extra=takes_query())
    async def health(request: Request, response: Response) -> Health:
        """503 if a stream can't translate, or the cutter or the recorder is down."""
        own = streams.fitting(request, None, None)
        each, stopped = await asyncio.gather(*map(_health, own)), streams.stopped_roles
        status: Literal["ok", "degraded", "failing"] = "degraded" if stopped else "ok"
        if VITAL.intersection(stopped) or not all(one.translates for one in each):
            status, response.status_code = "failing", 503
        return Health(**dict(each[0]), status=status, stopped=stopped, streams=each)

    return routes


async def _health(service: Service) -> StreamHealth:
    counts, translates = await asyncio.gather(service.counts(), service.can_translate())
    pair = "-".join(service.pair)
    return StreamHealth(stream=service.name, pair=pair, translates=translates, **counts)
