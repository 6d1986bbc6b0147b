"""Every route of `keepup serve`, and what each kind of failure answers."""

import logging
import sqlite3
from importlib import metadata
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from keepup.run import process
from keepup.server.access import protect
from keepup.server.callers import Callers
from keepup.server.dashboard import served
from keepup.server.jobs import Jobs
from keepup.server.protocols import (
    deepl,
    documents,
    edge,
    glossary,
    keys,
    libretranslate,
    modernmt,
    opuscat,
    upkeep,
    v1,
)
from keepup.server.refusals import refusal
from keepup.server.settings import Web
from keepup.server.streams import Streams
from producers.errors import InputError

logger = logging.getLogger(__name__)
FAILURES = (*process.FORESEEN, OSError, sqlite3.Error)  # of the log, the disk or the model
PAGES = {file.name: file for file in Path(__file__).with_name("pages").iterdir()}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; form-action 'self'",
    "Cache-Control": "no-cache",
}


def build(streams: Streams, web: Web) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from other hosts.
    app = FastAPI(title="keepup", version=metadata.version("keepup"), docs_url=None, redoc_url=None)
    runs, jobs = [service.run for service in streams.services], Jobs()
    protect(app, web, runs)
    for own in v1, glossary, upkeep:
        app.include_router(own.router(streams))
    app.include_router(documents.router(streams, jobs))
    app.include_router(keys.router(streams, Callers(runs, web)))
    for other in (
        modernmt.router(streams),  # before LibreTranslate
        libretranslate.router(streams),
        deepl.router(streams, jobs),
        edge.router(streams, jobs),
        served.router(streams),
    ):
        app.include_router(other, include_in_schema=False)
    for prefix in opuscat.PREFIXES:
        app.include_router(opuscat.router(streams), prefix=prefix, include_in_schema=False)
    for kind in (HTTPException, *FAILURES, Exception):
        app.add_exception_handler(kind, _answer)

    @app.get("/", include_in_schema=False)
    @app.get("/pages/{name}", include_in_schema=False)
    async def page(request: Request) -> Response:
        if not (file := PAGES.get(request.path_params.get("name", "index.html"))):
            raise HTTPException(404)
        return FileResponse(file, headers=PAGE_HEADERS)

    return app


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(request, error.status_code, error.detail)
    if isinstance(error, InputError):
        return refusal(request, 400, str(error))
    foreseen = isinstance(error, FAILURES)
    logger.warning("%r failed: %s", request.scope["path"], error if foreseen else repr(error))
    return refusal(request, *((503, str(error)) if foreseen else (500, "a fault in keepup")))
