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

SDL = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
MEMOQ = "{MQXliff}"
PHRASE = "{http://www.memsource.com/mxlf/2.0}"
CONFIRMED = {
    *("translated", "reviewed", "signed-off", "final"),
    *("Translated", "ApprovedTranslation", "ApprovedSignOff"),  # Trados
    *("ManuallyConfirmed", "Reviewer1Confirmed", "Reviewer2Confirmed", "Proofread"),  # memoQ
}
_SUGGESTED = {"mt-suggestion", "tm-suggestion", "leveraged-mt", "fuzzy-match"}
GETTEXT_HEADER = "x-gettext-domain-header"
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
        tags, is_unit = languages_of(around), name_of(unit) != "file"
        if not (way := direction(*tags, pair)):
            others[" to ".join(filter(None, tags))] += is_unit
        elif is_unit:
            paired = True
            if stated(around, "translate") != "no" and unit.get("restype") != GETTEXT_HEADER:
                for one in _units(unit, around):
                    yield one if way > 0 else one.reversed()
    report_others(path, +others if paired else others, paired, pair)


def stated(around: list[Element], *names: str) -> str:
    """An attribute of the unit, or else of the nearest element around it."""
    return next((value for node in around for name in names if (value := node.get(name))), "")


def languages_of(around: list[Element]) -> tuple[str, str]:
    def of(side: str, *names: str) -> str:
        text = around[0].find(f"{{*}}{side}")
        return stated(around, *names) or ("" if text is None else language_tag(text))

    return of("source", "source-language", "srcLang"), of("target", "target-language", "trgLang")


def _units(unit: Element, around: list[Element]) -> Iterator[Unit]:
    files = (node.get("original") or node.get("id") for node in around if name_of(node) == "file")
    place = f"{next(files, '')}\0{unit.get(MEMOQ + 'segmentguid') or unit.get('id')}"
    time = stamped(unit.get(MEMOQ + "lastchangedtimestamp"))
    author, authors = unit.get(MEMOQ + "lastchanginguser", ""), _trados_authors(unit)
    from_phrase = unit.get(PHRASE + "confirmed") is not None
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
        trados_id(seg): value.text
        for seg in unit.iterfind(f"{SDL}seg-defs/{SDL}seg")
        for key in ("created_by", "last_modified_by")
        for value in seg.iterchildren(f"{SDL}value")
        if value.get("key") == key and value.text
    }


def trados_id(seg: Element) -> str:
    return seg.get("id", "").replace(" ", "_x0020_")


def _segments_2(unit: Element) -> Iterator[Segment]:
    for number, segment in enumerate(unit.iterchildren("{*}segment")):
        state = segment.get("state")
        sides = segment.find("{*}source"), segment.find("{*}target")
        yield segment.get("id", f"#{number}"), *sides, state in CONFIRMED if state else None


def _segments_1(unit: Element) -> Iterator[Segment]:
    target = unit.find("{*}target")
    sources, targets = marks_of(unit.find("{*}seg-source")), marks_of(target)
    confirmed = is_confirmed(unit, target)
    trados = {
        trados_id(seg): seg.get("conf") in CONFIRMED
        for seg in unit.iterfind(f"{SDL}seg-defs/{SDL}seg")
    }
    if len(sources) == 1 and not targets and target is not None:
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


def marks_of(side: Element | None) -> dict[str, Element]:
    marks = [] if side is None else [m for m in side.iter("{*}mrk") if m.get("mtype") == "seg"]
    return {mark.get("mid", f"#{number}"): mark for number, mark in enumerate(marks)}


def is_confirmed(unit: Element, target: Element | None) -> bool | None:
    """None if the file does not say."""
    if status := unit.get(MEMOQ + "status"):
        return status in CONFIRMED
    if level := unit.get(PHRASE + "confirmed"):
        return level not in ("0", "false")
    if unit.get("approved") == "yes":
        return True
    if target is not None and (state := target.get("state")):
        return state in CONFIRMED
    suggested = target is not None and target.get("state-qualifier") in _SUGGESTED
    return False if suggested or unit.get("approved") == "no" else None
