"""XML as a stream of elements, in flat memory. Entities are never expanded or fetched."""

import codecs
import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from lxml import etree
from lxml.etree import _Element as Element

from producers.errors import InputError, logger
from producers.opening import opened

XML = "{http://www.w3.org/XML/1998/namespace}"
_CHUNK = 1 << 15  # bytes parsed at a time
_PROLOG = 1 << 20  # bytes that may come before the root
LARGEST_ELEMENT = 64_000_000  # bytes of memory for one unit, or for one tag or comment
_NODE = 150  # bytes that the parser takes for a tag, an attribute or an entity, roughly

# XML bans control characters, which tools copy from Word, and halves of UTF-16's pairs.
_BANNED = {*range(0x20), *range(0xD800, 0xE000), 0xFFFE, 0xFFFF} - set(b"\t\n\r")
_WORD_HYPHENS = {0x1E: b"-", 0x1F: b""}  # non-breaking, and optional
_CONTROLS = bytes(code for code in range(0x20) if code in _BANNED)
# A long run of NULs is left for the parser to refuse: that part of the file was never written.
_RAW = re.compile(rb"[%b]|(?<!\0)\0{1,255}+(?!\0)" % _CONTROLS[1:])
_NEAR_BANNED = (
    rb"&#(?i:x0{0,8}(1?[\da-f]|d[89a-f][\da-f]{2}|fff[ef])|0{0,8}([0-3]?\d|5[5-7]\d{3}|6553[45]));"
)
_RUN = re.compile(b"%b(?:%b)*+" % (_NEAR_BANNED, _NEAR_BANNED))


def root_of(path: Path) -> Element:
    """The first element, for its name and attributes."""
    with closing(_parse(path, None)) as chunks:
        events = next((events for events, _ in islice(chunks, _PROLOG // _CHUNK) if events), None)
    if not events:
        raise InputError(f"{path}: no XML element in its first megabyte")
    root = events[0][1]
    declared = root.getroottree().docinfo.internalDTD
    if declared and (entities := declared.entities()):  # type: ignore[attr-defined]
        raise InputError(
            f"{path}: declares the XML entity {entities[0].name}, and entities are never expanded"
        )
    return root


def elements(path: Path, *names: str, hollow: str = "") -> Iterator[Element]:
    """Those of these names, in any namespace, as each ends. All else is dropped as it is read.

    Elements named `hollow` come too, but only their attributes can be relied on.
    """
    tags = [f"{{*}}{name}" for name in (name_of(root_of(path)), *names, hollow) if name]
    root: Element | None = None
    unit: Element | None = None  # the one being read
    held, names_before = 0, _names_kept()
    for events, chunk in _parse(path, tags):
        held += len(chunk)
        for event, element in events:
            if root is None:
                root = element
            elif element is unit:
                unit, held = None, 0
                for entity in element.iter(etree.Entity):
                    raise InputError(
                        f"{path}, line {line_of(element)}: {entity.text} is not defined in XML; "
                        "write the character itself"
                    )
                yield element
            elif event == "end" and name_of(element) == hollow:
                yield element
            elif unit is None and name_of(element) in names:
                unit, held = element, 0
        if root is not None and _prune(root, unit) and unit is None:
            held = 0
        if held:  # a tag, an attribute or an entity takes much more than its spelling
            held += _NODE * (len(chunk) - len(chunk.translate(None, b"<=&")))
        if (_names_kept() - names_before) * _NODE > LARGEST_ELEMENT:
            raise InputError(f"{path}: its names would take over {LARGEST_ELEMENT // 10**6} MB")
        if held > LARGEST_ELEMENT:
            place = "" if unit is None else f", line {line_of(unit)}"
            raise InputError(
                f"{path}{place}: one element would take over {LARGEST_ELEMENT // 10**6} MB to read"
            )


def name_of(element: Element) -> str:
    """Without its namespace. An entity has none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def line_of(element: Element) -> int:
    return cast(int, element.sourceline)


def mended(xml: bytes) -> bytes:
    """Banned characters become hyphens and spaces, and an emoji's two halves the emoji."""
    if len(xml.translate(None, _CONTROLS)) < len(xml):  # much quicker than a search
        xml = _RAW.sub(lambda raw: _WORD_HYPHENS.get(raw[0][0], b" "), xml)
    return _RUN.sub(_mended_references, xml)


def _mended_references(run: re.Match[bytes]) -> bytes:
    codes = [int(x, 16) if x else int(decimal) for x, decimal in re.findall(_NEAR_BANNED, run[0])]
    if _BANNED.isdisjoint(codes):
        return run[0]
    halves = "".join(map(chr, codes)).encode("utf-16", "surrogatepass")
    return b"".join(
        _WORD_HYPHENS.get(code, b" ") if code in _BANNED else b"&#%d;" % code
        for code in map(ord, halves.decode("utf-16", "surrogatepass"))
    )


def _names_kept() -> int:
    """The parser keeps each distinct name, and each distinct text of a few characters."""
    return etree.memory_debugger.dict_size()


def _prune(node: Element, unit: Element | None) -> bool:
    """Leaves only the path to where the parser is, and `unit`. Says whether anything went.

    Texts go too, since Trados puts the whole original document in one.
    """
    pruned = False
    while node is not unit and isinstance(node.tag, str):
        pruned = pruned or node.text is not None or len(node) > 1
        node.text = None
        del node[:-1]
        if not len(node):
            break
        node = node[0]
        pruned = pruned or node.tail is not None
        node.tail = None
    return pruned


def _parse(
    path: Path, tags: list[str] | None
) -> Generator[tuple[list[tuple[str, Element]], bytes]]:
    """The starts and ends of these tags in each chunk, and the chunk."""
    with opened(path) as file:
        first = file.read(_CHUNK)
        first = re.sub(rb"\A\s+(?=<\?xml)", b"", first)  # as templates and pasting leave
        chunks: Iterator[bytes] = chain([first], iter(partial(file.read, _CHUNK), b""))
        # JSON and XML show UTF-16 alike. It is recoded, since mending works on ASCII's bytes.
        encoding = json.detect_encoding(first)
        if wide := not encoding.startswith("utf-8"):
            chunks = map(str.encode, codecs.iterdecode(chunks, encoding))
        parser: Any = etree.XMLPullParser(
            ("start", "end"),
            tag=tags,
            encoding="utf-8" if wide else None,
            resolve_entities=False,
            no_network=True,
            huge_tree=True,  # our own limit is checked instead
            collect_ids=False,
            remove_comments=True,
            remove_pis=True,
        )
        read_to_end = False
        try:
            for chunk in _mended_chunks(path, chunks, warn=tags is not None):
                parser.feed(chunk)
                _check(path, parser)
                yield list(parser.read_events()), chunk
            read_to_end = True
            parser.close()
        except UnicodeError as error:
            raise InputError(f"{path}: not well-formed XML (broken {encoding})") from error
        except etree.XMLSyntaxError as error:
            _check(path, parser)
            if not (read_to_end and parser.feed_error_log.filter_from_errors()):
                raise InputError(f"{path}, line 1: not well-formed XML ({error.msg})") from error
        yield list(parser.read_events()), b""


def _check(path: Path, parser: etree.XMLPullParser) -> None:
    """Lesser errors, such as a prefix that was never declared, leave the text as it is."""
    for fault in parser.feed_error_log.filter_from_fatals():
        cause = " ".join(fault.message.split())
        raise InputError(
            f"{path}, line {fault.line}: not well-formed XML at column {fault.column} ({cause})"
        )


def _mended_chunks(path: Path, chunks: Iterator[bytes], warn: bool) -> Iterator[bytes]:
    line, rest, fault = 1, b"", ""
    for chunk in chain(chunks, [b""]):
        # References at a chunk's end wait for the next one, which may hold their other half.
        whole = rest + chunk
        waiting = re.search(rb"(?:&#\w+;)?(?:&#?\w*;?)\Z", whole[-32:]) if chunk else None
        cut = len(whole) - len(waiting[0] if waiting else b"")
        whole, rest = whole[:cut], whole[cut:]
        sound = mended(whole)
        if not fault and sound != whole:
            runs = (run for run in _RUN.finditer(whole) if mended(run[0]) != run[0])
            found = _RAW.search(whole) or next(runs)
            line += whole.count(b"\n", 0, found.start())
            fault = f"line {line}: {repr(found[0][:40])[2:-1]}"
        line += whole.count(b"\n")
        yield sound
    if fault and warn:
        logger.warning(
            "%s, %s is not well-formed XML; such characters are mended, and no unit is left out",
            path,
            fault,
        )
