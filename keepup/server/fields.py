"""A request's fields, wherever its client put them, and the limits on them."""

import asyncio
import io
import json
from collections.abc import Iterable
from contextlib import closing
from typing import Annotated, Any
from urllib.parse import parse_qsl

import python_multipart
from fastapi import Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError
from python_multipart.multipart import Field as Part
from python_multipart.multipart import File
from starlette.exceptions import HTTPException

from keepup.server.uploads import Upload
from streams.segments import LONGEST_TEXT

MOST_TEXTS = 1000  # in a request
MOST_FIELDS = MOST_TEXTS + 100  # of a form, where each text is one
KEEP_BAD_BYTES = "surrogateescape"  # so that validation finds them, and names their field

_PLAINLY = {
    "missing": "missing",
    "extra_forbidden": "no such field",
    "too_short": "empty",
    "string_too_short": "empty",
    "string_pattern_mismatch": "holds a NUL character",
    "string_unicode": "broken Unicode; send UTF-8, without lone surrogates",
    "string_too_long": "over {max_length:,} characters",
    "too_long": "over {max_length:,} in one request",
    "value_error": "{error}",
    "is_instance_of": "not a file in a multipart form",
}


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("empty")
    return text


MaybeEmpty = Annotated[str, Field(max_length=LONGEST_TEXT, pattern=r"^[^\x00]*$")]
Text = Annotated[MaybeEmpty, AfterValidator(_not_blank)]
SOME = Field(min_length=1, max_length=MOST_TEXTS, fail_fast=True)
Texts = Annotated[list[Text], SOME]
OneOrMore = Annotated[Texts, BeforeValidator(lambda q: q if isinstance(q, list) else [q])]
Language = Annotated[str, Field(max_length=50)]


async def all_fields(request: Request) -> dict[str, Any]:
    query = _form(request.scope["query_string"])
    return query | await body_fields(request)


async def body_fields(request: Request) -> dict[str, Any]:
    body, kind = await request.body(), request.headers.get("content-type", "")
    try:
        if kind.startswith("multipart/"):
            return _multipart(body, kind)
        # Unless it is told otherwise, curl calls JSON a form.
        if "urlencoded" in kind and not body.lstrip().startswith(b"{"):
            return _form(body)
        fields = json.loads(body.decode("utf-8-sig", KEEP_BAD_BYTES) or "{}")
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"body: neither JSON nor a form: {error}") from error
    if not isinstance(fields, dict):
        raise HTTPException(400, "body: not a JSON object")
    return fields


async def checked[Model: BaseModel](model: type[Model], fields: dict[str, Any]) -> Model:
    try:  # on a thread, since ten megabytes of tags take seconds to read
        return await asyncio.to_thread(model.model_validate, fields)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:50]}" for p in first["loc"])
        plain = _PLAINLY.get(first["type"], "").format(**first.get("ctx", {}))
        status = 413 if first["type"].endswith("too_long") else 400
        raise HTTPException(status, f"{path[1:] or 'body'}: {plain or first['msg']}") from error


def _form(encoded: bytes) -> dict[str, Any]:
    _check_count(encoded.count(b"&"))
    text = encoded.decode(errors=KEEP_BAD_BYTES)
    return _gathered(parse_qsl(text, keep_blank_values=True, errors=KEEP_BAD_BYTES))


def _multipart(body: bytes, kind: str) -> dict[str, Any]:
    """Not by Starlette, which would read bytes that are not UTF-8 as Latin-1."""
    _check_count(body.lower().count(b"content-disposition"))
    parts: list[Part] = []
    headers = {"Content-Type": kind.encode("latin-1")}
    files: list[File] = []
    python_multipart.parse_form(headers, io.BytesIO(body), parts.append, files.append)

    def text(raw: bytes | None) -> str:
        return (raw or b"").decode(errors=KEEP_BAD_BYTES)

    uploads = {}
    for file in files:
        with closing(file):
            file.file_object.seek(0)
            uploads[text(file.field_name)] = Upload(text(file.file_name), file.file_object.read())
    return _gathered((text(part.field_name), text(part.value)) for part in parts) | uploads


def _check_count(fields: int) -> None:
    if fields > MOST_FIELDS:
        raise HTTPException(413, f"form: over {MOST_TEXTS:,} texts in one request")


def _gathered(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A name that is repeated gives a list."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}
