"""DeepL's API, version 2: texts, glossaries and documents. It has no corrections."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from langcodes import Language as Named
from pydantic import BaseModel, BeforeValidator

from keepup.run.glossary import Terms
from keepup.server import client_glossaries
from keepup.server.client_glossaries import ClientGlossary
from keepup.server.fields import SOME, Language, MaybeEmpty, Text, all_fields, checked
from keepup.server.jobs import Jobs
from keepup.server.service import Service
from keepup.server.streams import Streams
from keepup.server.uploads import File

Row = dict[str, Any]
NO_LIMIT = 10**12  # characters


class _Languages(BaseModel):
    source_lang: Language | None = None
    target_lang: Language
    glossary_id: str | None = None


class _Texts(_Languages):
    text: Annotated[
        list[MaybeEmpty], SOME, BeforeValidator(lambda t: t if isinstance(t, list) else [t])
    ]
    tag_handling: str | None = None


class _Document(_Languages):
    file: File


class _Glossary(_Languages):
    name: Text
    entries: str
    entries_format: Literal["tsv", "csv"] = "tsv"


def router(streams: Streams, jobs: Jobs) -> APIRouter:
    routes = APIRouter(prefix="/v2")

    def chosen(request: Request, asked: _Languages) -> tuple[Service, Terms | None]:
        service = streams.choose(request, "reader", asked.source_lang, asked.target_lang)
        name = asked.glossary_id
        return service, client_glossaries.found([service], name)[1].terms if name else None

    @routes.post("/translate")
    async def translate(request: Request) -> Row:
        asked = await checked(_Texts, await all_fields(request))
        service, terms = chosen(request, asked)
        done, _ = await service.translate(
            request, asked.text, bool(asked.tag_handling), terms=terms
        )
        each = {"detected_source_language": service.pair[0].upper(), "billed_characters": 0}
        return {"translations": [each | {"text": translation.text} for translation in done]}

    @routes.api_route("/languages", methods=["GET", "POST"])
    async def languages(request: Request) -> list[Row]:
        side = (await all_fields(request)).get("type") == "target"
        codes = dict.fromkeys(pair[side] for pair in streams.pairs(request))
        return [
            {
                "language": c.upper(),
                "name": Named.get(c).display_name(),
                "supports_formality": False,
            }
            for c in codes
        ]

    @routes.api_route("/usage", methods=["GET", "POST"])
    async def usage() -> Row:
        """Clients test their key with this."""
        return {"character_count": 0, "character_limit": NO_LIMIT}

    @routes.get("/glossary-language-pairs")
    async def glossary_pairs(request: Request) -> Row:
        pairs = streams.pairs(request)
        return {"supported_languages": [{"source_lang": s, "target_lang": t} for s, t in pairs]}

    @routes.post("/glossaries", status_code=201)
    async def create(request: Request) -> Row:
        asked = await checked(_Glossary, await all_fields(request))
        service = streams.choose(request, "translator", asked.source_lang, asked.target_lang)
        separator = "\t" if asked.entries_format == "tsv" else ","
        made = ClientGlossary(
            name=asked.name, terms=client_glossaries.terms_in(asked.entries, separator)
        )
        made.save(service)
        return _described(service, made)

    @routes.get("/glossaries")
    async def glossaries(request: Request) -> Row:
        own = streams.open_to(request)
        return {"glossaries": [_described(s, g) for s in own for g in client_glossaries.listed(s)]}

    @routes.get("/glossaries/{name}")
    async def glossary(request: Request, name: str) -> Row:
        return _described(*client_glossaries.found(streams.open_to(request), name))

    @routes.get("/glossaries/{name}/entries")
    async def entries(request: Request, name: str) -> Response:
        terms = client_glossaries.found(streams.open_to(request), name)[1].terms
        lines = "\n".join(f"{source}\t{targets[0]}" for source, targets in terms.items())
        return PlainTextResponse(lines, media_type="text/tab-separated-values")

    @routes.delete("/glossaries/{name}", status_code=204)
    async def delete(request: Request, name: str) -> None:
        service, found = client_glossaries.found(streams.open_to(request, "translator"), name)
        found.delete(service)

    @routes.post("/document")
    async def upload(request: Request) -> Row:
        asked = await checked(_Document, await all_fields(request))
        service, terms = chosen(request, asked)
        job = await jobs.start(request, service, asked.file, terms)
        return {"document_id": job.id, "document_key": job.id}  # only its sender's key opens it

    @routes.post("/document/{name}")
    async def progress(request: Request, name: str) -> Row:
        job = jobs.get(request, name)
        state = "error" if job.error else "translating" if job.result is None else "done"
        return {"document_id": name, "status": state, "error_message": job.error}

    @routes.post("/document/{name}/result")
    async def result(request: Request, name: str) -> Response:
        answer = (job := jobs.get(request, name)).upload.answered_with(job.finished())
        jobs.remove(job)
        return answer

    return routes


def _described(service: Service, glossary: ClientGlossary) -> Row:
    return {
        "glossary_id": str(glossary.id),
        "name": glossary.name,
        "ready": True,
        "source_lang": service.pair[0],
        "target_lang": service.pair[1],
        "creation_time": f"{glossary.made:%Y-%m-%dT%H:%M:%S.%fZ}",
        "entry_count": len(glossary.terms),
    }
