"""Language Weaver Edge's routes, which its plug-in for Trados calls.

A stream is one of its language pairs, and the stream's glossary a dictionary that always holds.
"""

import asyncio
import base64
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from langcodes import Language as Named
from pydantic import Base64Bytes, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from keepup.server.callers import caller
from keepup.server.edits import Edit, Words
from keepup.server.fields import MaybeEmpty, all_fields, checked
from keepup.server.jobs import Jobs
from keepup.server.protocols import glossary
from keepup.server.service import Service
from keepup.server.streams import Streams
from keepup.server.uploads import Upload
from producers.documents import xliff
from streams.segments import Id

Row = dict[str, Any]
WAIT = 10  # seconds; the plug-in sleeps for one whenever it finds a translation unfinished


class _ForPair(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    language_pair_id: str


class _Translation(_ForPair):
    input: Base64Bytes
    input_format: str = "text/plain"


class _Feedback(_ForPair):
    source_text: Words
    suggested_translation: Words
    machine_translation: MaybeEmpty | None = None
    name: Id | None = None


class _Term(BaseModel):
    source: glossary.Words
    target: glossary.Words


def router(streams: Streams, jobs: Jobs) -> APIRouter:
    routes = APIRouter(prefix="/api/v2")

    @routes.get("/language-pairs")
    async def pairs(request: Request) -> Row:
        kind = {"domain": "Generic", "platform": "SRV", "technology": "TNMV", "version": "keepup"}
        own = streams.open_to(request)
        each = [_languages(s) | kind | {"languagePairId": s.name, "model": s.name} for s in own]
        return {"languagePairs": each}

    @routes.get("/dictionaries")
    async def dictionaries(request: Request) -> Row:
        each = [_languages(s) | {"dictionaryId": s.name} for s in streams.open_to(request)]
        return {"dictionaries": each, "page": 1, "totalPages": 1, "totalItems": len(each)}

    @routes.post("/dictionaries/{name}/term")
    async def add_term(request: Request, name: str) -> Row:
        service = streams.choose(request, "translator", name=name)
        term = await checked(_Term, await all_fields(request))
        await service.change_glossary({term.source: [term.target]}, caller(request).signature)
        return term.model_dump()

    @routes.get("/users/me/permissions")
    async def permissions(request: Request) -> Row:
        teaches = any(caller(request).may(each.name, "translator") for each in streams.services)
        return {"MANAGE_FEEDBACK": teaches, "SUBMIT_FEEDBACK": teaches}

    @routes.post("/translations")
    async def start(request: Request) -> Row:
        asked = await checked(_Translation, await all_fields(request))
        service, kind = (
            streams.choose(request, "reader", name=asked.language_pair_id),
            asked.input_format,
        )
        upload = Upload("input.html" if kind.endswith("html") else "input.txt", asked.input)
        rewrite = xliff.with_alternatives if "xliff" in kind else None
        return {"translationId": (await jobs.start(request, service, upload, rewrite=rewrite)).id}

    @routes.get("/translations/{name}")
    async def progress(request: Request, name: str) -> Row:
        job = jobs.get(request, name)
        await asyncio.wait(filter(None, [job.task]), timeout=WAIT)
        state = {"translationId": name, "state": "done" if job.ended else "inProgress"}
        return state | ({"error": {"code": "500", "message": job.error}} if job.error else {})

    @routes.get("/translations/{name}/download")
    async def download(request: Request, name: str) -> Response:
        content = (job := jobs.get(request, name)).finished()
        jobs.remove(job)
        return PlainTextResponse(base64.b64encode(content))

    @routes.post("/feedback")
    @routes.put("/feedback/{name}")
    async def feedback(request: Request) -> Row:
        asked = await checked(_Feedback, await all_fields(request) | request.path_params)
        service = streams.choose(request, "translator", name=asked.language_pair_id)
        texts = {"source": asked.source_text, "target": asked.suggested_translation}
        edit = Edit(**texts, shown=asked.machine_translation, id=asked.name)
        return {"feedbackId": (await service.teach(request, [edit]))[0]}

    return routes


def _languages(service: Service) -> Row:
    """Its codes are ISO 639-2/B, such as ger, but for fra."""
    source, target = (Named.get(code).to_alpha3("B").replace("fre", "fra") for code in service.pair)
    return {"sourceLanguageId": source, "targetLanguageId": target}
