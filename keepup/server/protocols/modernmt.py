"""ModernMT's routes, which Matecat, Weblate and Okapi call. All its memories are our one stream."""

from typing import Annotated, Any

from fastapi import APIRouter, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from keepup.server.edits import Edit, Words
from keepup.server.fields import Language, all_fields, checked
from keepup.server.protocols.libretranslate import translated
from keepup.server.refusals import speaks_modernmt
from keepup.server.service import Service

_Name = Annotated[str, Field(max_length=95, pattern=r"^[^\x00]*$", coerce_numbers_to_str=True)]


class _Content(BaseModel):
    source: Language
    target: Language
    sentence: Words
    translation: Words
    memory: _Name = "0"
    tuid: _Name | None = None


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


def router(service: Service) -> APIRouter:
    routes = APIRouter(route_class=_Route)

    @routes.api_route("/translate", methods=["GET", "POST"])
    async def translate(request: Request) -> dict[str, Any]:
        texts, translations, as_list = await translated(service, request)
        each = [
            {"translation": translation, "characters": len(text), "billedCharacters": 0}
            for text, translation in zip(texts, translations, strict=True)
        ]
        return _data(each if as_list else each[0])

    @routes.api_route("/memories/{memory}/content", methods=["POST", "PUT"])
    @routes.post("/memories/content")
    async def add(request: Request) -> dict[str, Any]:
        asked = await checked(_Content, await all_fields(request) | request.path_params)
        service.check_pair(asked.source, asked.target)
        name = f"{asked.memory}/{asked.tuid}" if asked.tuid else None
        (name,) = await service.teach(
            [Edit(source=asked.sentence, target=asked.translation, id=name)]
        )
        memory = int(asked.memory) if asked.memory.isdecimal() else asked.memory
        return _data({"id": name, "memory": memory, "size": 1, "progress": 1})

    @routes.get("/translate/languages")
    async def languages() -> dict[str, Any]:
        return _data(service.pair)

    @routes.get("/languages")
    async def directions() -> dict[str, Any]:
        return _data({service.pair[0]: [service.pair[1]]})

    @routes.get("/users/me")
    async def me() -> dict[str, Any]:
        """Matecat tests its key with this. There are no accounts, and nothing is billed."""
        return _data({"id": 0, "name": "keepup", "billingPeriod": {"planForCatTool": True}})

    return routes


def _data(data: object) -> dict[str, Any]:
    return {"status": 200, "data": data}
