"""What keepup's own routes have in common: their requests' form, and its place in OpenAPI."""

from typing import Any

from fastapi import Request
from pydantic import BaseModel, ConfigDict

from keepup.run.access_keys import Role
from keepup.server.access import KEY_FIELDS
from keepup.server.fields import Language, all_fields, body_fields, checked
from keepup.server.service import Service
from keepup.server.streams import Streams
from producers.languages import parse_pair


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    pair: Language | None = None
    """Such as `en-fr`. If it is given, a stream of another pair refuses."""
    stream: str | None = None
    """Its run folder's name. It is needed where the key and the pair leave a choice."""


class Refusal(BaseModel):
    error: str


REFUSALS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Refusal}, "5XX": {"model": Refusal}}


async def read[Model: Asked](
    streams: Streams, request: Request, role: Role, model: type[Model]
) -> tuple[Service, Model]:
    streams.open_to(request, role)  # before a large body is looked at
    fields = await (all_fields if request.method == "GET" else body_fields)(request)
    asked = await checked(model, {k: v for k, v in fields.items() if k not in KEY_FIELDS})
    source, target = parse_pair(asked.pair) if asked.pair else (None, None)
    return streams.choose(request, role, source, target, asked.stream), asked


def takes(model: type[BaseModel], kind: str = "application/json") -> dict[str, Any]:
    """We read bodies ourselves, since FastAPI can't say which field holds a bad byte."""
    schema = model.model_json_schema()
    if nested := schema.pop("$defs", None):
        (field,) = schema["required"]
        (schema["properties"][field]["items"],) = nested.values()
    return {"requestBody": {"required": True, "content": {kind: {"schema": schema}}}}


def takes_form(model: type[BaseModel]) -> dict[str, Any]:
    return takes(model, "multipart/form-data")


def takes_query(model: type[BaseModel] = Asked) -> dict[str, Any]:
    fields = model.model_json_schema()["properties"].items()
    return {"parameters": [{"name": name, "in": "query", "schema": each} for name, each in fields]}
