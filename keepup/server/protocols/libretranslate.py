"""LibreTranslate's routes, which Weblate and others call."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from keepup.server.edits import Edit, Words
from keepup.server.fields import Language, OneOrMore, all_fields, checked
from keepup.server.service import Service


class Query(BaseModel):
    """ModernMT's is the same."""

    q: OneOrMore
    source: Language | None = None
    target: Language
    format: str | None = None


class _Suggestion(BaseModel):
    q: Words
    s: Words
    source: Language
    target: Language


async def translated(service: Service, request: Request) -> tuple[list[str], list[str], bool]:
    """The texts, their translations, and whether they came as a list."""
    fields = await all_fields(request)
    asked = await checked(Query, fields)
    service.check_pair(asked.source, asked.target)
    markup = (asked.format or "").lower().endswith(("html", "xml"))
    translations, _ = await service.translate(request, asked.q, markup)
    return asked.q, [each.text for each in translations], isinstance(fields["q"], list)


def router(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.post("/translate")
    async def translate(request: Request) -> dict[str, Any]:
        _, translations, as_list = await translated(service, request)
        return {"translatedText": translations if as_list else translations[0]}

    @routes.post("/suggest")
    async def suggest(request: Request) -> dict[str, bool]:
        asked = await checked(_Suggestion, await all_fields(request))
        service.check_pair(asked.source, asked.target)
        await service.teach([Edit(source=asked.q, target=asked.s)])
        return {"success": True}

    @routes.get("/languages")
    async def languages() -> list[dict[str, Any]]:
        source, target = service.pair
        return [
            {"code": source, "name": source, "targets": [target]},
            {"code": target, "name": target, "targets": []},
        ]

    return routes
