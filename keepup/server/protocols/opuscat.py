"""The OPUS-CAT engine's routes, which its plug-ins for Trados, memoQ and OmegaT call."""

from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Request
from pydantic import AliasChoices, AliasGenerator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel, to_pascal

from keepup.run.shown import digest
from keepup.server.edits import Edit, Words
from keepup.server.fields import Language, Text, all_fields, checked
from keepup.server.service import Service

PREFIXES = ("/MtRestService", "/MTRestService")  # the second is OmegaT's spelling


class _Fields(BaseModel):
    model_config = ConfigDict(
        alias_generator=AliasGenerator(
            validation_alias=lambda name: AliasChoices(to_camel(name), to_pascal(name))
        )
    )


class _Languages(_Fields):
    src_lang_code: Language | None = None
    trg_lang_code: Language | None = None


Asked = TypeVar("Asked", bound=_Languages)


class _Translate(_Languages):
    input: Text


class _Pair(_Fields):
    source: Words
    target: Words


class _Customize(_Languages):
    """A whole project comes at once, so only the body's size limits it."""

    input: Annotated[list[_Pair], Field(fail_fast=True)]
    validation: Annotated[list[_Pair], Field(fail_fast=True)] | None = None


def router(service: Service) -> APIRouter:
    routes = APIRouter()

    async def read(request: Request, model: type[Asked]) -> Asked:
        asked = await checked(model, await all_fields(request))
        service.check_pair(asked.src_lang_code, asked.trg_lang_code)
        return asked

    @routes.get("/TranslateJson")
    @routes.post("/TranslatePost")
    async def translate(request: Request) -> dict[str, Any]:
        source = (await read(request, _Translate)).input
        (translation,), _ = await service.translate(request, [source])
        return {"translation": translation.text, **_alignment(source, translation.text)}

    @routes.post("/Customize")
    async def customize(request: Request) -> None:
        asked = await read(request, _Customize)
        # Trados moves 200 of the translations to `Validation`, and sends them all again next time.
        pairs = {pair.source: pair.target for pair in [*asked.input, *(asked.validation or [])]}
        await service.teach(
            [
                Edit.model_construct(source=source, target=target, id=digest(source).hex())
                for source, target in pairs.items()
            ]
        )

    @routes.get("/ListSupportedLanguagePairs")
    async def pairs() -> list[str]:
        return ["-".join(service.pair)]

    @routes.get("/GetLanguagePairModelTags")
    async def model_tags(request: Request) -> list[str]:
        await read(request, _Languages)
        return []

    @routes.get("/CheckModelStatus")
    async def model_status(request: Request) -> str:
        await read(request, _Languages)
        return f"keepup is ready for {'-'.join(service.pair)}."

    @routes.post("/PreOrderBatch")
    async def pre_order() -> None:
        """Nothing is translated ahead: that would miss the edits made meanwhile."""

    return routes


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
