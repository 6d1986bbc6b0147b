"""ModernMT's routes, which Matecat, Weblate and Okapi call. A stream is all its memories."""

import time
from functools import partial
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from keepup.server import client_glossaries
from keepup.server.client_glossaries import ClientGlossary
from keepup.server.edits import Edit, Words
from keepup.server.fields import KEEP_BAD_BYTES, Language, Text, all_fields, checked
from keepup.server.protocols.libretranslate import directions, translated
from keepup.server.refusals import speaks_modernmt
from keepup.server.streams import Streams
from keepup.server.uploads import File
from streams.interpreter import Interpreter
from streams.log import Log

LOOK_BACK, SAME_EDIT_WITHIN = 20, 5  # pairs with the same source; seconds
_Name = Annotated[str, Field(max_length=95, pattern=r"^[^\x00]*$", coerce_numbers_to_str=True)]


class _Content(BaseModel):
    source: Language
    target: Language
    sentence: Words
    translation: Words
    memory: _Name = "0"
    tuid: _Name | None = None


class _Memory(BaseModel):
    name: Text


class _Glossary(BaseModel):
    csv: File


class _Route(APIRoute):
    """Its clients send every call as a POST, and name the method that they mean in a header."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if not speaks_modernmt(Request(scope)):
            return Match.NONE, {}
        return super().matches(_as_meant(scope))

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await super().handle(_as_meant(scope), receive, send)


def _as_meant(scope: Scope) -> Scope:
    meant = scope["method"] == "POST" and Request(scope).headers.get("x-http-method-override")
    return {**scope, "method": meant.upper()} if meant else scope


def router(streams: Streams) -> APIRouter:
    routes = APIRouter(route_class=_Route)

    @routes.api_route("/translate", methods=["GET", "POST"])
    async def translate(request: Request) -> dict[str, Any]:
        texts, translations, as_list = await translated(streams, request)
        each = [
            {"translation": translation, "characters": len(text), "billedCharacters": 0}
            for text, translation in zip(texts, translations, strict=True)
        ]
        return _data(each if as_list else each[0])

    @routes.api_route("/memories/{memory}/content", methods=["POST", "PUT"])
    @routes.post("/memories/content")
    async def add(request: Request) -> dict[str, Any]:
        asked = await checked(_Content, await all_fields(request) | request.path_params)
        service = streams.choose(request, "translator", asked.source, asked.target)
        edit = Edit(source=asked.sentence, target=asked.translation)
        edit.id = f"{asked.memory}/{asked.tuid}" if asked.tuid else None
        # Matecat sends a segment once for each of its memory keys, and it counts once.
        name = await service.promptly(partial(_first_name, edit, asked.tuid))
        edit.id = name or edit.id
        (name,) = await service.teach(request, [edit])
        memory = int(asked.memory) if asked.memory.isdecimal() else asked.memory
        return _data({"id": name, "memory": memory, "size": 1, "progress": 1})

    @routes.get("/translate/languages")
    async def languages(request: Request) -> dict[str, Any]:
        return _data([*directions(streams, request)])

    @routes.get("/languages")
    async def pairs(request: Request) -> dict[str, Any]:
        return _data(
            {code: targets for code, targets in directions(streams, request).items() if targets}
        )

    # Weblate makes a memory for each of its glossaries. Its languages show only with its terms.
    @routes.get("/memories")
    async def memories(request: Request) -> dict[str, Any]:
        own = {g.id: g for each in streams.open_to(request) for g in client_glossaries.listed(each)}
        return _data([*map(_memory, own.values())])

    @routes.post("/memories")
    async def create(request: Request) -> dict[str, Any]:
        services = streams.open_to(request, "translator")
        made = ClientGlossary(name=(await checked(_Memory, await all_fields(request))).name)
        for service in services:
            made.save(service)
        return _data(_memory(made))

    @routes.post("/memories/{memory}/glossary")
    async def fill(request: Request, memory: str) -> dict[str, Any]:
        streams.open_to(request, "translator")
        upload = (await checked(_Glossary, await all_fields(request))).csv
        table = upload.content.decode("utf-8-sig", KEEP_BAD_BYTES)
        source, _, target = table.partition("\n")[0].strip().partition(",")
        service = streams.choose(request, "translator", source, target)
        _, glossary = client_glossaries.found([service], memory)
        glossary.terms = client_glossaries.terms_in(table, ",", has_header=True)
        glossary.save(service)
        return _data({"id": memory, "memory": glossary.id, "size": 1, "progress": 1})

    @routes.delete("/memories/{memory}")
    async def delete(request: Request, memory: str) -> dict[str, Any]:
        _, glossary = client_glossaries.found(own := streams.open_to(request, "translator"), memory)
        for service in own:
            glossary.delete(service)
        return _data(_memory(glossary))

    @routes.get("/users/me")
    async def me() -> dict[str, Any]:
        """Matecat tests its key with this. There are no accounts, and nothing is billed."""
        return _data({"id": 0, "name": "keepup", "billingPeriod": {"planForCatTool": True}})

    return routes


def _first_name(edit: Edit, tuid: str | None, log: Log, interpreter: Interpreter) -> str | None:
    """The id under which this very unit came for another memory, if it did."""
    segment, is_latest = edit.segment(), True
    for pair in islice(interpreter.view().with_source(segment.source), LOOK_BACK):
        if tuid and pair.id.partition("/")[2] == tuid:
            return pair.id
        just_now = time.time() - pair.time < SAME_EDIT_WITHIN
        if not tuid and is_latest and pair.live and just_now and pair.target == segment.target:
            return pair.id
        is_latest = False
    return None


def _memory(glossary: ClientGlossary) -> dict[str, Any]:
    return {"id": glossary.id, "name": glossary.name, "creationDate": glossary.made.isoformat()}


def _data(data: object) -> dict[str, Any]:
    return {"status": 200, "data": data}
