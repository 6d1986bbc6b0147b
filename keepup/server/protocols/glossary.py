"""keepup's routes for the glossary."""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from starlette.exceptions import HTTPException

from keepup.run.glossary import LONGEST_TERM, MOST_TARGETS, Terms
from keepup.server.fields import Text, body_fields, checked
from keepup.server.protocols.v1 import REFUSALS, takes
from keepup.server.service import Service
from streams.view import plain

Words = Annotated[Text, Field(max_length=LONGEST_TERM), AfterValidator(plain)]
Targets = Annotated[
    list[Words],
    Field(min_length=1, max_length=MOST_TARGETS),
    BeforeValidator(lambda target: [target] if isinstance(target, str) else target),
]


class Term(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    source: Words
    target: Targets | None = None
    """One translation, or several with the preferred one first. With none it is not translated."""


class Glossary(BaseModel):
    model_config = ConfigDict(extra="forbid")

    terms: Annotated[list[Term], Field(fail_fast=True)]


class Counted(BaseModel):
    terms: int


def router(service: Service) -> APIRouter:
    routes = APIRouter(prefix="/v1/glossary", responses=REFUSALS)

    async def read(request: Request) -> Terms:
        terms: Terms = {}
        for term in (await checked(Glossary, await body_fields(request))).terms:
            targets = [*terms.get(term.source, ()), *(term.target or [term.source])]
            terms[term.source] = list(dict.fromkeys(targets))[:MOST_TARGETS]
        return terms

    @routes.get("")
    async def listed() -> dict[str, list[dict[str, str | list[str]]]]:
        """Every term, in the form that PUT takes."""
        terms = (await service.change_glossary({})).items()
        return {"terms": [{"source": s, "target": t if len(t) > 1 else t[0]} for s, t in terms]}

    @routes.put("", openapi_extra=takes(Glossary))
    async def replace(request: Request) -> Counted:
        """Replaces the whole glossary. Answers once that is durable."""
        terms = await read(request)
        await service.change_glossary(terms, whole=True)
        return Counted(terms=len(terms))

    @routes.post("", openapi_extra=takes(Glossary))
    async def add(request: Request) -> Counted:
        """Adds terms, or gives them other translations."""
        terms = await read(request)
        return Counted(terms=len(await service.change_glossary(terms) | terms))

    @routes.delete("/{source:path}")
    async def remove(source: str) -> Counted:
        """Removes one term."""
        before = await service.change_glossary({source: []})
        if source not in before:
            raise HTTPException(404, "the glossary has no such term")
        return Counted(terms=len(before) - 1)

    return routes
