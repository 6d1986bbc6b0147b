"""Trados Studio's translation memories: SQLite databases that hold each segment as XML."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from lxml import etree

from producers.cat.inline import plain_texts
from producers.errors import InputError, logger
from producers.languages import Pair
from producers.markup import XML, Element, mended, name_of
from producers.units import Unit, direction, other_languages, stamped

_UNITS = """
    SELECT unit.id, source_language, target_language, source_segment, target_segment,
        change_date, unit.creation_date, change_user, unit.creation_user
    FROM translation_units AS unit
    JOIN translation_memories AS memory ON memory.id = translation_memory_id
    ORDER BY unit.id
"""


def sdltm_units(path: Path, pair: Pair) -> Iterator[Unit]:
    """A unit's number in the memory stands for its line."""
    parser = etree.XMLParser(resolve_entities=False)
    broken = 0
    for number, *row in _rows(path):
        source, target, *segments, changed, created, changer, creator = (str(v or "") for v in row)
        if not (way := direction(source, target, pair)):
            raise other_languages(path, [f"{source} to {target}"], pair)
        try:
            sides = [_as_tmx(etree.fromstring(mended(xml.encode()), parser)) for xml in segments]
        except etree.XMLSyntaxError:
            broken += 1
            continue
        texts = plain_texts(*sides)
        time, author = stamped(changed, created), changer or creator
        unit = Unit(number, texts[0], texts[1], time, key=str(number), author=author)
        yield unit if way > 0 else unit.reversed()
    if broken:
        logger.warning("%s: units that are not well-formed XML are left out: %d", path, broken)


def _rows(path: Path) -> Iterator[tuple]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            yield from database.execute(_UNITS)
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: can't be read as a Trados memory ({error}); export it as TMX"
        ) from error


def _as_tmx(segment: Element) -> Element:
    """So that tags are treated as in the same memory's export."""
    seg = etree.Element("seg", {XML + "space": "preserve"})
    for part in segment.iterfind("{*}Elements/*"):
        if name_of(part) == "Text":
            etree.SubElement(seg, "hi").text = part.findtext("{*}Value")
        elif part.findtext("{*}Type") in ("Start", "End"):
            etree.SubElement(seg, "it")
        else:
            placeholder = etree.SubElement(seg, "ph", x=part.findtext("{*}AlignmentAnchor") or "")
            placeholder.text = part.findtext("{*}TextEquivalent")
    return seg
