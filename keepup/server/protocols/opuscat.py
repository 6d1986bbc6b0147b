"""The OPUS-CAT engine's routes, which its plug-ins for Trados, memoQ and OmegaT call."""

import asyncio
import logging
import re
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import AliasChoices, AliasGenerator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel, to_pascal

from keepup.run.access_keys import Role
from keepup.run.shown import digest
from keepup.server.edits import Edit
from keepup.server.fields import Language, MaybeEmpty, all_fields, checked
from keepup.server.service import Service
from keepup.server.streams import Streams

logger = logging.getLogger(__name__)
PREFIXES = ("/MtRestService", "/MTRestService")  # the second is OmegaT's spelling
_TAG_WORD = re.compile(r"\b(?:PLACEHOLDER|TAGPAIRSTART|TAGPAIREND)\d*\b")  # Trados's


class _Fields(BaseModel):
    model_config = ConfigDict(
        alias_generator=AliasGenerator(
            validation_alias=lambda name: AliasChoices(to_camel(name), to_pascal(name))
        )
    )


class _Languages(_Fields):
    src_lang_code: Language | None = None
    trg_lang_code: Language | None = None
    model_tag: str | None = None  # a stream's name, where a pair has several


class _Translate(_Languages):
    input: MaybeEmpty = ""  # memoQ sends none for a segment of tags alone


class _Pair(_Fields):
    source: str | None = None
    target: str | None = None


class _Customize(_Languages):
    """A whole project comes at once, so only the body's size limits it."""

    input: Annotated[list[_Pair], Field(fail_fast=True)]
    validation: Annotated[list[_Pair], Field(fail_fast=True)] | None = None


def router(streams: Streams) -> APIRouter:
    routes = APIRouter()

    async def read[Asked: _Languages](
        request: Request, role: Role, model: type[Asked]
    ) -> tuple[Service, Asked]:
        asked = await checked(model, await all_fields(request))
        languages = asked.src_lang_code, asked.trg_lang_code
        # Trados makes up a tag for each project that it sends back.
        is_ours = asked.model_tag in [each.name for each in streams.open_to(request)]
        return streams.choose(
            request, role, *languages, asked.model_tag if is_ours else None
        ), asked

    @routes.get("/TranslateJson")
    @routes.post("/TranslatePost")
    async def translate(request: Request) -> dict[str, Any]:
        service, asked = await read(request, "reader", _Translate)
        source = _without_tag_words(asked.input)
        (translation,), _ = await service.translate(request, [source])
        return {"translation": translation.text, **_alignment(source, translation.text)}

    @routes.post("/Customize")
    async def customize(request: Request) -> None:
        service, asked = await read(request, "translator", _Customize)
        # Trados moves 200 of the translations to `Validation`, and sends them all again next time.
        pairs = [*asked.input, *(asked.validation or [])]
        await service.teach(request, await asyncio.to_thread(_fit_edits, pairs))

    @routes.get("/ListSupportedLanguagePairs")
    async def pairs(request: Request) -> list[str]:
        return [*map("-".join, streams.pairs(request))]

    @routes.get("/GetLanguagePairModelTags")
    async def model_tags(request: Request) -> list[str]:
        asked = await checked(_Languages, await all_fields(request))
        own = streams.fitting(request, asked.src_lang_code, asked.trg_lang_code)
        return [each.name for each in own] if len(own) > 1 else []

    @routes.get("/CheckModelStatus")
    async def model_status(request: Request) -> str:
        service, _ = await read(request, "reader", _Languages)
        return f"keepup is ready for {'-'.join(service.pair)}."

    @routes.post("/PreOrderBatch")
    async def pre_order() -> None:
        """Nothing is translated ahead: that would miss the edits made meanwhile."""

    return routes


def _without_tag_words(text: str) -> str:
    """Trados puts its tags back by itself, and expects no such word in the answer."""
    if not _TAG_WORD.search(text):
        return text
    return re.sub(r" (?=[.,](?: |$))", "", " ".join(_TAG_WORD.sub(" ", text).split()))


def _fit_edits(pairs: list[_Pair]) -> list[Edit]:
    """Trados can't be told of a refusal, so an unfit pair must not take the others with it."""
    edits, fit = {}, 0
    for pair in pairs:
        with suppress(ValidationError):
            edit = Edit(source=pair.source or "", target=pair.target or "")
            source, target = map(_without_tag_words, (edit.source, edit.target))
            edits[source] = Edit(source=source, target=target, id=digest(source).hex())
            fit += 1
    if fit < len(pairs):
        logger.warning("Customize: %d empty or unfit pairs are left out", len(pairs) - fit)
    return list(edits.values())


def _alignment(source: str, translation: str) -> dict[str, Any]:
    """Word by word along the diagonal. Without one, Trados leaves a segment with tags empty."""
    sources, targets = (
        [f"▁{word}" for word in text.split(" ") if word] or ["▁"] for text in (source, translation)
    )
    links = [(index, index * len(targets) // len(sources)) for index in range(len(sources))]
    backwards: dict[int, list[int]] = {}
    for origin, target in links:
        backwards.setdefault(target, []).append(origin)
    return {
        "SegmentedSourceSentence": sources,
        "SegmentedTranslation": targets,
        "AlignmentString": " ".join(f"{origin}-{target}" for origin, target in links),
        "SegmentedAlignmentSourceToTarget": {origin: [target] for origin, target in links},
        "SegmentedAlignmentTargetToSource": backwards,
    }
