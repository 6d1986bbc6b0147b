"""A request's fields, wherever its client put them."""

import json
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException


async def body_fields(request: Request) -> dict[str, Any]:
    if "form" in request.headers.get("content-type", ""):
        return dict(await request.form())
    try:
        return dict(json.loads(await request.body() or "{}"))
    except (ValueError, TypeError, RecursionError) as error:
        raise HTTPException(400, "body: not a JSON object") from error
