"""A sitting of Canada's House of Commons, from its English and its French XML."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from lxml import etree

from producers.errors import InputError, logger
from producers.languages import Pair
from producers.markup import Element, elements, line_of, name_of, root_of
from producers.units import Unit, language_tag, other_languages, primary
from streams.alignment import align

Splitter = Callable[[str], list[str]]  # into sentences that add up to the text
LANGUAGES = {"en": "English", "fr": "French"}
_HEADINGS = (
    *("OrderOfBusinessTitle", "SubjectOfBusinessTitle", "SubjectOfBusinessQualifier"),
    *("CatchLine", "Prayer"),
)
_NOT_SPEECH = ("Timestamp", "FloorLanguage", "PersonSpeaking", "Questioner", "Responder", "table")
_OVERNIGHT = timedelta(hours=4)  # a clock that goes back further than this has passed midnight


class Edition(NamedTuple):
    """One language's file."""

    path: Path
    language: str
    sitting: str  # parliament, session and number: 42-1-2
    midnight: datetime


class _Paragraph(NamedTuple):
    id: str
    line: int
    text: str
    clock: timedelta | None
    original: str | None


def edition_of(path: Path) -> Edition | None:
    """None for other kinds of XML."""
    root = root_of(path)
    if name_of(root) != "Hansard":
        return None
    header = next(elements(path, "ExtractedInformation"), ())
    items = {item.get("Name"): (item.text or "").strip() for item in header}
    try:
        numbers = ("ParliamentNumber", "SessionNumber", "MetaNumberNumber")
        sitting = "-".join(items[name].lstrip("0") for name in numbers)
        year, month, day = (int(items[f"MetaDateNum{part}"]) for part in ("Year", "Month", "Day"))
        midnight = datetime(year, month, day, tzinfo=ZoneInfo("America/Toronto"))
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: its header lacks the sitting's number or date") from error
    if (language := primary(language_tag(root))) not in LANGUAGES:
        raise InputError(f"{path}: <Hansard> has no xml:lang of EN or FR")
    return Edition(path, language, sitting, midnight)


def sitting_units(english: Edition, french: Edition, pair: Pair, split: Splitter) -> Iterator[Unit]:
    """Order, times and ids come from the English file, so both directions have the same."""
    if sorted(pair) != sorted(LANGUAGES):
        raise other_languages(english.path, LANGUAGES, pair)
    paragraphs, translations = _paragraphs(english.path), _paragraphs(french.path)
    opening = next(
        (p.clock for p in paragraphs.values() if p.clock is not None), timedelta(hours=10)
    )
    for key, paragraph in paragraphs.items():
        if key in translations:
            time = english.midnight + (opening if paragraph.clock is None else paragraph.clock)
            sides = (_sentences(side.text, split) for side in (paragraph, translations[key]))
            for number, texts in enumerate(align(*sides), 1):
                source, target = texts if pair[0] == "en" else texts[::-1]
                name = f"{english.sitting}/{paragraph.id}.{number}"
                yield Unit(paragraph.line, source, target, time, name, original=paragraph.original)
    if lone := len(paragraphs.keys() ^ translations.keys()):
        logger.warning("%s: paragraphs in one language only, left out: %d", english.path, lone)


def _sentences(text: str, split: Splitter) -> list[str]:
    """Hansard spells out a number that opens a sentence, so a digit goes on one: `5 p. 100`."""
    found: list[str] = []
    for piece in split(text):
        found.append(found.pop() + piece if found and piece[0].isdigit() else piece)
    return found


def _paragraphs(path: Path) -> dict[tuple[str, str], _Paragraph]:
    """By a key that the other language's paragraph has too."""
    found = {}
    headings: Counter[str] = Counter()
    clock = original = None
    for body in elements(path, "HansardBody"):
        for node in body.iter(
            "Timestamp", "FloorLanguage", "ParaText", "ProceduralText", *_HEADINGS
        ):
            if node.tag == "Timestamp":
                clock = _later(clock, node)
            elif node.tag == "FloorLanguage":
                original = node.get("language", "").lower()
                original = original if original in LANGUAGES else None
            elif next(node.iterancestors("ParaText", "table"), None) is None:
                within = next(filter(None, (up.get("id") for up in node.iterancestors())), "0")
                if node.tag == "ParaText" and (name := node.get("id", "")):
                    within = ""
                elif node.tag == "ProceduralText":  # numbered from 1, so the two sides may slip
                    name = f"procedure{node.get('id')}"
                else:
                    headings[name := f"{within}-{node.tag}"] += 1
                    name += str(headings[name])
                if text := _speech(node):
                    found[within, name] = _Paragraph(name, line_of(node), text, clock, original)
    return found


def _later(latest: timedelta | None, stamp: Element) -> timedelta | None:
    """The time since the sitting day began. After midnight, hours go on from 24 or from 0."""
    if not re.fullmatch(r"\d\d?:\d\d?", f"{stamp.get('Hr')}:{stamp.get('Mn')}"):
        return latest
    clock = timedelta(hours=int(stamp.attrib["Hr"]), minutes=int(stamp.attrib["Mn"]))
    while latest is not None and clock < latest - _OVERNIGHT:
        clock += timedelta(days=1)
    return clock


def _speech(paragraph: Element) -> str:
    parts = [paragraph.text or ""]
    walk = etree.iterwalk(paragraph, ("start", "end", "comment", "pi"))
    next(walk)
    for event, node in walk:
        gap = " " if node.tag in ("QuotePara", "Line", "table") else ""
        if event != "start":
            parts.append("" if node is paragraph else gap + (node.tail or ""))
        elif node.tag in _NOT_SPEECH or (_names_a_speaker(node) and not "".join(parts).strip()):
            walk.skip_subtree()
        else:
            parts.append(gap + (node.text or ""))
    return re.sub(r"[ \t\r\n]+", " ", "".join(parts)).strip().removeprefix(":").strip()


def _names_a_speaker(node: Element) -> bool:
    """The colon may stand inside the bold text, or just after it."""
    return node.tag == "B" and (
        "".join(map(str, node.itertext())).rstrip().endswith(":")
        or (node.tail or "").lstrip()[:1] == ":"
    )
