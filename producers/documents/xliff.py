"""XLIFF 1.2 and 2, and Trados's, memoQ's and Phrase's.

A segment is filled if its target is empty or only copies the source, and is marked as a machine's
draft. Those that are confirmed or locked, or that someone has begun, are left alone.
"""

from copy import deepcopy
from pathlib import Path

from lxml import etree

from producers.cat import xliff
from producers.cat.xliff import CONFIRMED, MEMOQ, PHRASE, SDL
from producers.documents.pieces import Fill, Node, Tagged, parse_xml, written_xml
from producers.errors import InputError
from producers.languages import Pair
from producers.markup import XML, Element, name_of
from producers.units import direction, other_languages

_HOLD_TEXT = ("g", "pc", "mrk")
_ENDS = {"bpt": "ept", "bx": "ex", "sc": "ec", "sm": "em"}


def rewrite(path: Path, pair: Pair, fill: Fill) -> bytes:
    root = _parsed(path, content := path.read_bytes())
    for unit in list(root.iter("{*}trans-unit", "{*}unit")):
        around = [unit, *unit.iterancestors()]
        if direction(*(tags := xliff.languages_of(around)), pair) <= 0:
            raise other_languages(path, [" to ".join(tags)], pair)
        locks = unit.get(MEMOQ + "locked", "false"), unit.get(PHRASE + "locked", "false")
        is_open = xliff.stated(around, "translate") != "no" and set(locks) <= {"false", "0"}
        if is_open and unit.get("restype") != xliff.GETTEXT_HEADER:
            (_fill_2 if name_of(unit) == "unit" else _fill_1)(unit, fill)
    if root.get("srcLang"):
        root.set("trgLang", root.get("trgLang") or pair[1])
    for file in root.iterfind("{*}file[@source-language]"):
        file.set("target-language", file.get("target-language") or pair[1])
    return written_xml(root, content)


def with_alternatives(path: Path, pair: Pair, fill: Fill) -> bytes:
    """As Language Weaver answers: each translation is offered beside its source."""
    root = _parsed(path, content := path.read_bytes())
    for source in list(root.iterfind(".//{*}trans-unit/{*}source")):
        offer = source.makeelement(_named_like(source, "alt-trans"), {"tool-id": "keepup"})
        target = etree.SubElement(offer, _named_like(source, "target"), {XML + "lang": pair[1]})
        if not _fill(source, target, fill):
            target.text = source.text
            target.extend(map(deepcopy, source))
        source.addnext(offer)
    return written_xml(root, content)


def _parsed(path: Path, content: bytes) -> Element:
    if name_of(root := parse_xml(path, content)).lower() != "xliff":
        raise InputError(f"{path}: <{name_of(root)[:40]}> is not XLIFF")
    return root


def _fill_2(unit: Element, fill: Fill) -> None:
    for segment in unit.iterchildren("{*}segment"):
        source = segment.find("{*}source")
        if source is not None and segment.get("state") not in CONFIRMED:
            target = _target_for(source)
            if _fill(source, target, fill):
                segment.attrib.update({"state": "initial", "subState": "keepup:mt"})
                _attach(target, source)


def _fill_1(unit: Element, fill: Fill) -> None:
    segmented, whole = unit.find("{*}seg-source"), unit.find("{*}source")
    source = whole if segmented is None else segmented
    trados = {xliff.trados_id(seg): seg for seg in unit.iterfind(f"{SDL}seg-defs/{SDL}seg")}
    if source is None or (not trados and xliff.is_confirmed(unit, unit.find("{*}target"))):
        return
    target, sources = _target_for(source), xliff.marks_of(segmented)
    if sources and not (len(target) or _text(target)):
        target.text = source.text
        target.extend(map(deepcopy, source))
        for mark in xliff.marks_of(target).values():
            _empty(mark)
    targets, filled = xliff.marks_of(target), False
    sides = {name: (sources[name], targets[name]) for name in sources if name in targets}
    for name, (one, other) in (sides if sources else {"": (source, target)}).items():
        seg = trados.get(name)
        if seg is not None and (seg.get("conf") in CONFIRMED or seg.get("locked") == "true"):
            continue
        if _fill(one, other, fill):
            filled = True
            if seg is not None:
                seg.attrib.update({"conf": "Draft", "origin": "mt", "origin-system": "keepup"})
    if filled:
        _attach(target, source)
        if unit.get(MEMOQ + "status"):
            unit.set(MEMOQ + "status", "MachineTranslated")
        elif not trados:
            draft = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
            target.attrib.update(list(draft.items()))


def _target_for(source: Element) -> Element:
    """A new one is not yet in the tree."""
    new = source.makeelement(_named_like(source, "target"))
    return next(source.itersiblings("{*}target"), new)


def _attach(target: Element, source: Element) -> None:
    if target.getparent() is None:
        target.tail = source.tail
        source.addnext(target)


def _fill(source: Element, target: Element, fill: Fill) -> bool:
    if _text(target) not in ("", _text(source)):
        return False
    _tag(source, tagged := Tagged(), {})
    if (content := tagged.translated(fill)) is None:
        return False
    _empty(target)
    _write(content, target)
    return True


def _tag(parent: Element, tagged: Tagged, awaited: dict[tuple, tuple[str, list[Element]]]) -> None:
    """An element's payload is a list: itself, and the code that ends it, if it starts a pair."""
    tagged.add(parent.text)
    later = {_pairing(child) for child in parent}
    for child in parent:
        name, key = _pairing(child)
        kept = child.get("mtype") == "protected" or child.get("translate") == "no"
        if name in _HOLD_TEXT and not kept:
            end = tagged.open([child])
            _tag(child, tagged, awaited)
            tagged.text += end
        elif (_ENDS.get(name), key) in later:
            awaited[_ENDS[name], key] = tagged.open(payload := [child]), payload
        elif opened := awaited.pop((name, key), None):
            tagged.text += opened[0]
            opened[1].append(child)
        else:
            tagged.place(child)
        tagged.add(child.tail)


def _write(content: list[str | Node], parent: Element) -> None:
    def append(element: Element) -> Element:
        parent.append(copy := deepcopy(element))
        copy.tail = None
        return copy

    for item in content:
        if isinstance(item, str) and len(parent):
            parent[-1].tail = (parent[-1].tail or "") + item
        elif isinstance(item, str):
            parent.text = (parent.text or "") + item
        elif not isinstance(item.payload, list):
            append(item.payload)
        elif len(item.payload) == 1:
            _empty(holder := append(item.payload[0]))
            _write(item.content, holder)
        else:
            append(item.payload[0])
            _write(item.content, parent)
            append(item.payload[1])


def _pairing(code: Element) -> tuple[str, str | None]:
    return name_of(code), code.get("startRef") or code.get("rid") or code.get("id")


def _named_like(element: Element, name: str) -> str:
    return etree.QName(etree.QName(element).namespace, name).text


def _text(side: Element) -> str:
    return "".join(map(str, side.itertext())).strip()


def _empty(element: Element) -> None:
    element.text = None
    del element[:]
