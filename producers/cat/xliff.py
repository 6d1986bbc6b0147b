"""XLIFF 1.2 and 2 by segment, with what Trados, memoQ and Phrase add to them."""

from collections.abc import Iterator
from pathlib import Path

from producers.cat.inline import plain_text
from producers.languages import Pair
from producers.markup import Element, elements, line_of, name_of
from producers.units import Unit, language_tag, other_languages, primary, stamped

_SDL = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
_MEMOQ = "{MQXliff}"
_PHRASE = "{http://www.memsource.com/mxlf/2.0}"
_CONFIRMED = {
    *("translated", "reviewed", "signed-off", "final"),
    *("Translated", "ApprovedTranslation", "ApprovedSignOff"),  # Trados
    *("ManuallyConfirmed", "Reviewer1Confirmed", "Reviewer2Confirmed", "Proofread"),  # memoQ
}
_SUGGESTED = {"mt-suggestion", "tm-suggestion", "leveraged-mt", "fuzzy-match"}
_LONGEST_NAME = 3  # words; a longer target that equals its source was only copied

Segment = tuple[str, Element | None, Element | None, bool | None]  # id, sides, whether confirmed


def xliff_units(path: Path, pair: Pair) -> Iterator[Unit]:
    others: set[str] = set()
    paired = False
    # A <file> ends after its units, and is asked for so that one without any is judged too.
    for unit in elements(path, "trans-unit", "unit", "file"):
        around = [unit, *unit.iterancestors()]
        tags = _languages(around)
        codes = [primary(tag) for tag in tags]
        forward = all(code in ("", wanted) for code, wanted in zip(codes, pair, strict=True))
        if not forward and tuple(codes) != pair[::-1]:
            others.add(" to ".join(filter(None, tags)))
        elif name_of(unit) != "file":
            paired = True
            if _stated(around, "translate") != "no":
                for one in _units(unit, around):
                    yield one if forward else one._replace(source=one.target, target=one.source)
    if others and not paired:
        raise other_languages(path, others, pair)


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
        source, target = (plain_text(side, from_phrase=from_phrase) for side in sides)
        if confirmed is None:
            confirmed = source != target or len(source.split()) <= _LONGEST_NAME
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
    if sources and targets:
        for name, source in sources.items():
            yield name, source, targets.get(name), trados.get(name, confirmed)
    else:  # translated as a whole, if at all
        yield "", unit.find("{*}source"), target, all(trados.values()) if trados else confirmed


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
