"""Translation memories in TMX 1.1 to 1.4, read and written."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from lxml import etree
from lxml.builder import E  # type: ignore[import-not-found]

from producers.cat.inline import plain_texts
from producers.errors import logger
from producers.languages import Pair
from producers.markup import XML, Element, elements, line_of, name_of
from producers.units import Unit, language_tag, other_languages, primary, stamped

_TOOL = "keepup"
_CONTEXT = ("file", "id", "path", "prev", "next")  # of an alternative translation in OmegaT
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A segment's id, time, source and target, and optionally its author.
Exported = tuple[str | None, datetime, str, str] | tuple[str | None, datetime, str, str, str | None]


def tmx_units(path: Path, pair: Pair) -> Iterator[Unit]:
    found: set[str] = set()
    ours, paired, unpaired = False, False, 0
    for unit in elements(path, "header", "tu"):
        if name_of(unit) == "header":
            ours = unit.get("creationtool") == _TOOL
            continue
        source = target = None
        for variant in unit.iterchildren("{*}tuv"):
            found.add(tag := language_tag(variant))
            if source is None and primary(tag, pair) == pair[0]:
                source = variant
            elif target is None and primary(tag, pair) == pair[1]:
                target = variant
        if source is not None and target is not None:
            paired = True
            yield _unit(unit, source, target, ours)
        else:
            unpaired += 1
    codes = {primary(tag, pair) for tag in found}
    if not paired and codes - set(pair) and not codes >= set(pair):
        raise other_languages(path, found, pair)
    if paired and unpaired:
        logger.warning("%s: units that lack %s or %s are left out: %d", path, *pair, unpaired)


def _unit(unit: Element, source: Element, target: Element, ours: bool) -> Unit:
    segments = [next(side.iterchildren("{*}seg"), None) for side in (source, target)]
    if ours and not any(seg is None or len(seg) for seg in segments):
        texts = [seg.text or "" for seg in segments if seg is not None]
    else:
        texts = plain_texts(*segments)
    outer, inner = unit.get, target.get
    time = stamped(
        inner("changedate"), outer("changedate"), inner("creationdate"), outer("creationdate")
    )
    author = inner("changeid") or outer("changeid") or inner("creationid") or outer("creationid")
    tuid = outer("tuid", "")
    context = (p.text or "" for p in unit.iterchildren("{*}prop") if p.get("type") in _CONTEXT)
    key = tuid or "\0".join([texts[0], *context])
    # Other tools number each memory from 1, so their tuids can't be ids in a stream.
    return Unit(line_of(unit), texts[0], texts[1], time, tuid * ours, key, author=author or "")


def as_tmx(units: Iterable[Exported], pair: Pair) -> Iterator[bytes]:
    header = E.header(
        {"o-tmf": _TOOL},
        creationtool=_TOOL,
        creationtoolversion=version(_TOOL),
        segtype="sentence",
        adminlang="en",
        srclang=pair[0],
        datatype="plaintext",
    )
    yield b'<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
    yield etree.tostring(header) + b"\n<body>\n"
    for identifier, moment, source, target, *author in units:
        unit = E.tu(creationdate=f"{moment.astimezone(UTC):%Y%m%dT%H%M%SZ}")
        if identifier:
            unit.set("tuid", _NOT_IN_XML.sub(" ", identifier))
        if author and author[0]:
            unit.set("creationid", _NOT_IN_XML.sub(" ", author[0]))
        for code, text in zip(pair, (source, target), strict=True):
            unit.append(E.tuv({XML + "lang": code}, E.seg(_NOT_IN_XML.sub(" ", text))))
        yield etree.tostring(unit, encoding="utf-8") + b"\n"
    yield b"</body>\n</tmx>\n"
