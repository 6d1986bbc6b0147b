"""A document's pieces of text, and how their inline elements are carried round a translation."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, unescape

from lxml import etree

from producers.errors import InputError
from producers.languages import Pair
from producers.markup import Element, mended
from producers.text import UTF_8, text_file

LARGEST = 50 << 20  # bytes of a document, once unpacked
_TAG = re.compile(r'(</?g\d+>|<(?:x|br) id="\d+"/>)')
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Trados writes Word's control characters as references that XML bans. They must stay, so they
# pass the parser as private characters.
_CONTROL, _ASIDE = re.compile(rb"(?i)&#x0*(1[\da-f]|[1-8bcef]);"), 0x10FF00
_SET_ASIDE = re.compile(b"\xf4\x8f\xbc[\x81-\x9f]")
_AS_READ = {_ASIDE + code: {0x1E: "-", 0x1F: ""}.get(code, " ") for code in range(0x20)}


class Piece(NamedTuple):
    text: str
    markup: bool = False  # whether it is HTML or XML

    @property
    def has_words(self) -> bool:
        text = re.sub(r"<[^<>]*>|&\w+;", "", self.text) if self.markup else self.text
        return any(map(str.isalpha, text))


Fill = Callable[[Piece], str | None]
Format = Callable[[Path, Pair, Fill], bytes]


class Node(NamedTuple):
    """What a tag stands for, and what it encloses in the translation."""

    payload: Any
    content: list[str | Node]


@dataclass
class Tagged:
    """A text with short tags in the place of a format's own elements."""

    text: str = ""
    _payloads: dict[str, Any] = field(default_factory=dict)
    _pairs: int = 0

    def add(self, text: str | None) -> None:
        self.text += escape((text or "").translate(_AS_READ))

    def place(self, payload: Any, breaks: bool = False) -> None:
        """Numbered as the memory's placeholders are, so that a repeat is found."""
        tag = f'<{"br" if breaks else "x"} id="{len(self._payloads) - self._pairs + 1}"/>'
        self._payloads[tag] = payload
        self.text += tag

    def open(self, payload: Any) -> str:
        """Gives the end tag, for the caller to add to the text."""
        self._pairs += 1
        self._payloads[tag := f"<g{self._pairs}>"] = payload
        self.text += tag
        return f"</g{self._pairs}>"

    def translated(self, fill: Fill) -> list[str | Node] | None:
        """Well nested and with each element once, whatever a translator did to the tags."""
        if (translation := fill(Piece(self.text, True))) is None:
            return None
        unused, top = dict(self._payloads), list[str | Node]()
        opened = {"": top}  # by end tag, the innermost last
        for number, part in enumerate(_TAG.split(translation)):
            content = next(reversed(opened.values()))
            if number % 2 == 0:
                content += [_NOT_IN_XML.sub(" ", unescape(part))] if part else []
            elif part in unused:
                content.append(node := Node(unused.pop(part), []))
                opened |= {} if part.endswith("/>") else {f"</{part[1:]}": node.content}
            while number % 2 and part in opened:
                opened.popitem()
        return top + [Node(payload, []) for payload in unused.values()]


def read_text(path: Path, pair: Pair) -> tuple[str, str]:
    """With its line ends, and the encoding in which it is written back as it came."""
    content, encoding = path.read_bytes(), text_file(path, pair).encoding
    if encoding == UTF_8 and not content.startswith(b"\xef\xbb\xbf"):
        encoding = "utf-8"
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        raise InputError(f"{path}: not {encoding} throughout; save it as UTF-8") from error
    if "\0" in text:
        raise InputError(f"{path}: not a text file, though its name says so")
    return text, encoding


def line_end(text: str) -> str:
    """The first that it has."""
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def as_unicode(text: str, encoding: str) -> bytes:
    """A code page may lack the target's letters. The mark tells Windows that this is UTF-8."""
    return text.encode(encoding if encoding.startswith("utf") else UTF_8)


def parse_xml(path: Path | str, content: bytes) -> Element:
    wide = b"\0" in content[:4]
    content = _CONTROL.sub(lambda ref: b"&#%d;" % (_ASIDE + int(ref[1], 16)), content)
    parser = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True)
    try:
        root = etree.fromstring(content if wide else mended(content.lstrip()), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: not well-formed XML ({error.msg})") from error
    for entity in root.iter(etree.Entity):
        raise InputError(f"{path}: holds the XML entity {entity.text}, which is never expanded")
    return root


def written_xml(root: Element, original: bytes) -> bytes:
    """In UTF-8, with the original's declaration, byte order mark and line ends."""
    declared = re.match(rb"[^<]*(<\?xml[^>]*>\s*)?", original)
    start = re.sub(rb"(encoding=.)[\w-]+", rb"\1UTF-8", (declared and declared[1]) or b"")
    content = (
        start.replace(b"\r", b"") + etree.tostring(root.getroottree(), encoding="unicode").encode()
    )
    content = _SET_ASIDE.sub(lambda own: b"&#x%X;" % (ord(own[0].decode()) - _ASIDE), content)
    mark = b"\xef\xbb\xbf" * original.startswith(b"\xef\xbb\xbf")
    return mark + (content.replace(b"\n", b"\r\n") if b"\r\n" in original[:500] else content)
