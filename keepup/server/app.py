"""Every route of `keepup serve`, and what each kind of failure answers."""

import logging
import sqlite3
from importlib import metadata, resources

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from keepup.run import process
from keepup.server.access import protect
from keepup.server.protocols import glossary, libretranslate, modernmt, opuscat, v1
from keepup.server.refusals import refusal
from keepup.server.service import Service
from keepup.server.settings import Web
from producers.errors import InputError

logger = logging.getLogger(__name__)
FAILURES = (*process.FORESEEN, OSError, sqlite3.Error)  # of the log, the disk or the model
PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"
)


def build(service: Service, web: Web) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from other hosts.
    app = FastAPI(title="keepup", version=metadata.version("keepup"), docs_url=None, redoc_url=None)
    protect(app, web)
    app.include_router(v1.router(service))
    app.include_router(glossary.router(service))
    app.include_router(modernmt.router(service), include_in_schema=False)  # before LibreTranslate
    app.include_router(libretranslate.router(service), include_in_schema=False)
    for prefix in opuscat.PREFIXES:
        app.include_router(opuscat.router(service), prefix=prefix, include_in_schema=False)
    for kind in (HTTPException, *FAILURES, Exception):
        app.add_exception_handler(kind, _answer)
    page = resources.files(__package__).joinpath("try.html").read_text("utf-8")

    @app.get("/", include_in_schema=False)
    async def try_it() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    return app


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(request, error.status_code, error.detail)
    if isinstance(error, InputError):
        return refusal(request, 400, str(error))
    foreseen = isinstance(error, FAILURES)
    logger.warning("%r failed: %s", request.scope["path"], error if foreseen else repr(error))
    return refusal(request, *((503, str(error)) if foreseen else (500, "a fault in keepup")))
