"""keepup's own routes."""

from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from keepup.server.edits import Edit
from keepup.server.fields import SOME, Language, MaybeEmpty, Texts, body_fields, checked
from keepup.server.service import Service
from producers.languages import parse_pair
from trainer.text.checks import Kind


class _Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    pair: Language | None = None
    """Such as `en-fr`. If it is given, a server of another pair refuses."""


Asked = TypeVar("Asked", bound=_Asked)


class TranslateRequest(_Asked):
    texts: Texts
    prefixes: Annotated[list[MaybeEmpty], SOME] | None = None
    """For each text, what a translator has typed so far. Its translation goes on from there."""


class EditsRequest(_Asked):
    edits: Annotated[list[Edit], SOME]


class Match(BaseModel):
    id: str
    source: str
    target: str
    score: float


class TermUse(BaseModel):
    source: str
    target: str


class Fault(BaseModel):
    kind: Kind
    text: str


class Details(BaseModel):
    matches: list[Match]
    terms: list[TermUse]
    warnings: list[Fault]


class Translations(BaseModel):
    translations: list[str]
    details: list[Details]
    version: int


class Accepted(BaseModel):
    ids: list[str]


class Health(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    status: Literal["ok", "degraded"]
    pair: str
    version: int
    segments: int
    learned: int
    lag: int
    """Segments in the log that the serving checkpoint has not learned."""
    stopped: list[str]
    """Roles that ended, and wait to be started again."""


class Refusal(BaseModel):
    error: str


REFUSALS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Refusal}, "5XX": {"model": Refusal}}


def router(service: Service) -> APIRouter:
    routes = APIRouter(responses=REFUSALS)

    async def read(request: Request, model: type[Asked]) -> Asked:
        asked = await checked(model, await body_fields(request))
        if asked.pair:
            service.check_pair(*parse_pair(asked.pair))
        return asked

    @routes.post("/v1/translate", openapi_extra=takes(TranslateRequest))
    async def translate(request: Request) -> Translations:
        """Translates texts, and keeps their inline tags."""
        asked = await read(request, TranslateRequest)
        if (prefixes := asked.prefixes or []) and len(prefixes) != len(asked.texts):
            raise HTTPException(400, 'prefixes: give one for each text, with "" for none')
        done, version = await service.translate(request, asked.texts, prefixes=prefixes)
        details = [Details(**each.details()) for each in done]
        return Translations(
            translations=[each.text for each in done], details=details, version=version
        )

    @routes.post("/v1/edits", status_code=202, openapi_extra=takes(EditsRequest))
    async def edits(request: Request) -> Accepted:
        """Answers once the edits are durable. From then on each source gets its target back."""
        asked = await read(request, EditsRequest)
        return Accepted(ids=await service.teach(asked.edits))

    @routes.get("/health")
    async def health() -> Health:
        """The model's version, and how far learning is behind."""
        stopped = service.stopped_roles
        status: Literal["ok", "degraded"] = "degraded" if stopped else "ok"
        counts = await service.counts()
        return Health(status=status, pair="-".join(service.pair), stopped=stopped, **counts)

    return routes


def takes(model: type[BaseModel]) -> dict[str, Any]:
    """We read bodies ourselves, since FastAPI can't say which field holds a bad byte."""
    schema = model.model_json_schema()
    if nested := schema.pop("$defs", None):
        (field,) = schema["required"]
        (schema["properties"][field]["items"],) = nested.values()
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
