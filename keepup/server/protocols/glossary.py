"""keepup's routes for the glossary."""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from starlette.exceptions import HTTPException

from keepup.run.glossary import LONGEST_TERM, MOST_TARGETS, Terms, gathered
from keepup.server.callers import caller
from keepup.server.fields import Text
from keepup.server.protocols.asking import REFUSALS, Asked, read, takes, takes_query
from keepup.server.streams import Streams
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


class Glossary(Asked):
    terms: Annotated[list[Term], Field(fail_fast=True)]

    def gathered(self) -> Terms:
        return gathered((term.source, term.target or [term.source]) for term in self.terms)


class Counted(BaseModel):
    terms: int


def router(streams: Streams) -> APIRouter:
    routes = APIRouter(prefix="/v1/glossary", responses=REFUSALS)

    @routes.get("", openapi_extra=takes_query())
    async def listed(request: Request) -> dict[str, list[dict[str, str | list[str]]]]:
        """Every term, in the form that PUT takes."""
        service = streams.choose(request, "reader")
        terms = (await service.promptly(lambda _, interpreter: interpreter.view().glossary)).items()
        return {"terms": [{"source": s, "target": t if len(t) > 1 else t[0]} for s, t in terms]}

    @routes.put("", openapi_extra=takes(Glossary))
    async def replace(request: Request) -> Counted:
        """Replaces the whole glossary. Answers once that is durable."""
        service, asked = await read(streams, request, "admin", Glossary)
        terms = asked.gathered()
        await service.change_glossary(terms, caller(request).signature, whole=True)
        return Counted(terms=len(terms))

    @routes.post("", openapi_extra=takes(Glossary))
    async def add(request: Request) -> Counted:
        """Adds terms, or gives them other translations."""
        service, asked = await read(streams, request, "translator", Glossary)
        before = await service.change_glossary(terms := asked.gathered(), caller(request).signature)
        return Counted(terms=len(before | terms))

    @routes.delete("/{source:path}", openapi_extra=takes_query())
    async def remove(request: Request, source: str) -> Counted:
        """Removes one term."""
        service = streams.choose(request, "translator")
        before = await service.change_glossary({source: []}, caller(request).signature)
        if source not in before:
            raise HTTPException(404, "the glossary has no such term")
        return Counted(terms=len(before) - 1)

    return routes
