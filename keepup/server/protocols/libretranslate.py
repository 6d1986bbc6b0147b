"""LibreTranslate's routes, which Weblate and others call."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from keepup.run.glossary import Terms
from keepup.server import client_glossaries
from keepup.server.callers import caller
from keepup.server.edits import Edit, Words
from keepup.server.fields import Language, OneOrMore, all_fields, checked
from keepup.server.streams import Streams

PROBE = ["test"], "en", "de"  # Weblate saves its form only if this is answered, whatever its pair


class Query(BaseModel):
    """ModernMT's is the same."""

    q: OneOrMore
    source: Language | None = None
    target: Language
    format: str | None = None
    glossaries: str | None = None


class _Suggestion(BaseModel):
    q: Words
    s: Words
    source: Language
    target: Language


async def translated(streams: Streams, request: Request) -> tuple[list[str], list[str], bool]:
    """The texts, their translations, and whether they came as a list."""
    fields = await all_fields(request)
    asked, as_list = await checked(Query, fields), isinstance(fields.get("q"), list)
    if (asked.q, asked.source, asked.target) == PROBE and PROBE[1:] not in streams.pairs(request):
        return asked.q, ["Test"], as_list  # which is its German
    service = streams.choose(request, "reader", asked.source, asked.target)
    markup, terms = (asked.format or "").lower().endswith(("html", "xml")), Terms()
    for name in filter(None, (asked.glossaries or "").split(",")):
        terms |= client_glossaries.found([service], name.strip())[1].terms
    translations, _ = await service.translate(request, asked.q, markup, terms=terms)
    return asked.q, [each.text for each in translations], as_list


def directions(streams: Streams, request: Request) -> dict[str, list[str]]:
    """Each language's targets. With no key, one learns the languages, but not how they pair."""
    if not caller(request).roles:
        return {code: [] for code in sorted({c for each in streams.services for c in each.pair})}
    pairs = streams.pairs(request)
    return {code: [t for s, t in pairs if s == code] for pair in pairs for code in pair}


def router(streams: Streams) -> APIRouter:
    routes = APIRouter()

    @routes.post("/translate")
    async def translate(request: Request) -> dict[str, Any]:
        _, translations, as_list = await translated(streams, request)
        return {"translatedText": translations if as_list else translations[0]}

    @routes.post("/suggest")
    async def suggest(request: Request) -> dict[str, bool]:
        asked = await checked(_Suggestion, await all_fields(request))
        service = streams.choose(request, "translator", asked.source, asked.target)
        await service.teach(request, [Edit(source=asked.q, target=asked.s)])
        return {"success": True}

    @routes.get("/languages")
    async def languages(request: Request) -> list[dict[str, Any]]:
        listed = directions(streams, request).items()
        return [{"code": code, "name": code, "targets": targets} for code, targets in listed]

    return routes
