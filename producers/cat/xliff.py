"""XLIFF 1.2 and 2 by segment, with what Trados, memoQ and Phrase add to them."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from lxml import etree

from producers.cat.inline import plain_texts, without_placeholders
from producers.languages import Pair
from producers.markup import Element, elements, line_of, name_of
from producers.units import Unit, direction, language_tag, report_others, stamped

_SDL = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
_MEMOQ = "{MQXliff}"
_PHRASE = "{http://www.memsource.com/mxlf/2.0}"
_CONFIRMED = {
    *("translated", "reviewed", "signed-off", "final"),
    *("Translated", "ApprovedTranslation", "ApprovedSignOff"),  # Trados
    *("ManuallyConfirmed", "Reviewer1Confirmed", "Reviewer2Confirmed", "Proofread"),  # memoQ
}
_SUGGESTED = {"mt-suggestion", "tm-suggestion", "leveraged-mt", "fuzzy-match"}
_GETTEXT_HEADER = "x-gettext-domain-header"
_OUTSIDE_SEGMENTS = etree.XPath(
    "(. | .//*[local-name() = 'g'][not(ancestor::*[@mtype = 'seg'])])/text()"
)
_LONGEST_NAME = 3  # words; a longer target that equals its source was only copied

Segment = tuple[str, Element | None, Element | None, bool | None]  # id, sides, whether confirmed


def xliff_units(path: Path, pair: Pair) -> Iterator[Unit]:
    others: Counter[str] = Counter()
    paired = False
    # A <file> is asked for so that one without any units is judged too.
    for unit in elements(path, "trans-unit", "unit", hollow="file"):
        around = [unit, *unit.iterancestors()]
        tags, is_unit = _languages(around), name_of(unit) != "file"
        if not (way := direction(*tags, pair)):
            others[" to ".join(filter(None, tags))] += is_unit
        elif is_unit:
            paired = True
            if _stated(around, "translate") != "no" and unit.get("restype") != _GETTEXT_HEADER:
                for one in _units(unit, around):
                    yield one if way > 0 else one.reversed()
    report_others(path, +others if paired else others, paired, pair)


def _stated(around: list[Element], *names: str) -> str:
    """An attribute of the unit, or else of the nearest element around it."""
    return next((value for node in around for name in names if (value := node.get(name))), "")


def _languages(around: list[Element]) -> tuple[str, str]:
    def of(side: str, *names: str) -> str:
        text = around[0].find(f"{{*}}{side}")
        return _stated(around, *names) or ("" if text is None else language_tag(text))

    return of("source", "source-language", "srcLang"), of("target", "target-language", "trgLang")


def _units(unit: Element, around: list[Element]) -> Iterator[Unit]:
    files = (node.get("original") or node.get("id") for node in around if name_of(node) == "file")
    place = f"{next(files, '')}\0{unit.get(_MEMOQ + 'segmentguid') or unit.get('id')}"
    time = stamped(unit.get(_MEMOQ + "lastchangedtimestamp"))
    author, authors = unit.get(_MEMOQ + "lastchanginguser", ""), _trados_authors(unit)
    from_phrase = unit.get(_PHRASE + "confirmed") is not None
    segments = _segments_2(unit) if name_of(unit) == "unit" else _segments_1(unit)
    for name, *sides, confirmed in segments:
        source, target = plain_texts(*sides, from_phrase=from_phrase)
        if confirmed is None:
            confirmed = (
                source != target or len(without_placeholders(source).split()) <= _LONGEST_NAME
            )
        key = f"{place}\0{name}"
        yield Unit(
            line_of(unit),
            source,
            target,
            time,
            key=key,
            confirmed=confirmed,
            author=authors.get(name, author),
        )


def _trados_authors(unit: Element) -> dict[str, str]:
    """By segment. Its last editor wins over its first."""
    return {
        _trados_id(seg): value.text
        for seg in unit.iterfind(f"{_SDL}seg-defs/{_SDL}seg")
        for key in ("created_by", "last_modified_by")
        for value in seg.iterchildren(f"{_SDL}value")
        if value.get("key") == key and value.text
    }


def _trados_id(seg: Element) -> str:
    return seg.get("id", "").replace(" ", "_x0020_")


def _segments_2(unit: Element) -> Iterator[Segment]:
    for number, segment in enumerate(unit.iterchildren("{*}segment")):
        state = segment.get("state")
        sides = segment.find("{*}source"), segment.find("{*}target")
        yield segment.get("id", f"#{number}"), *sides, state in _CONFIRMED if state else None


def _segments_1(unit: Element) -> Iterator[Segment]:
    target = unit.find("{*}target")
    sources, targets = _marks(unit.find("{*}seg-source")), _marks(target)
    confirmed = _is_confirmed(unit, target)
    trados = {
        _trados_id(seg): seg.get("conf") in _CONFIRMED
        for seg in unit.iterfind(f"{_SDL}seg-defs/{_SDL}seg")
    }
    if len(sources) == 1 and not targets:
        targets = dict.fromkeys(sources, target)
    elif sources and targets and _stray_words(target) - _stray_words(unit.find("{*}seg-source")):
        # Someone typed beside the segments, so what these hold is not the whole translation.
        yield "", unit.find("{*}source"), target, False
        return
    if sources and targets:
        for name, source in sources.items():
            yield name, source, targets.get(name), trados.get(name, confirmed)
    else:  # translated as a whole, if at all
        yield "", unit.find("{*}source"), target, all(trados.values()) if trados else confirmed


def _stray_words(side: Any) -> set[str]:
    texts = cast(list[str], _OUTSIDE_SEGMENTS(side))
    return set(re.findall(r"\w+", " ".join(texts)))


def _marks(side: Element | None) -> dict[str, Element | None]:
    marks = [] if side is None else [m for m in side.iter("{*}mrk") if m.get("mtype") == "seg"]
    return {mark.get("mid", f"#{number}"): mark for number, mark in enumerate(marks)}


def _is_confirmed(unit: Element, target: Element | None) -> bool | None:
    """None if the file does not say."""
    if status := unit.get(_MEMOQ + "status"):
        return status in _CONFIRMED
    if level := unit.get(_PHRASE + "confirmed"):
        return level not in ("0", "false")
    if unit.get("approved") == "yes":
        return True
    if target is not None and (state := target.get("state")):
        return state in _CONFIRMED
    suggested = target is not None and target.get("state-qualifier") in _SUGGESTED
    return False if suggested or unit.get("approved") == "no" else None
