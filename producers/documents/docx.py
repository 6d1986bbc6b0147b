"""Word's documents, by paragraph: the body, tables, text boxes, headers, footers and notes."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from itertools import groupby
from pathlib import Path

from lxml import etree

from producers.documents.pieces import LARGEST, Fill, Node, Tagged, parse_xml, written_xml
from producers.errors import InputError
from producers.languages import Pair
from producers.markup import XML, Element, name_of

_WITH_TEXT = re.compile(r"word/(document|header|footer|footnotes|endnotes)\d*\.xml")
_HOLD_RUNS = ("hyperlink", "ins", "moveTo", "smartTag", "sdt", "sdtContent")
_HINTS = ("proofErr", "lastRenderedPageBreak", "softHyphen")  # of the source's spelling and layout
_BREAKS = ("tab", "br", "cr")


def rewrite(path: Path, pair: Pair, fill: Fill) -> bytes:
    out = io.BytesIO()
    try:
        with zipfile.ZipFile(path) as original, zipfile.ZipFile(out, "w") as copy:
            members = original.infolist()
            if sum(member.file_size for member in members) > 2 * LARGEST:
                raise InputError(f"{path}: over {LARGEST >> 19} MB once unpacked")
            parts = [member for member in members if _WITH_TEXT.fullmatch(member.filename)]
            if not parts:
                raise InputError(f"{path}: not a Word document, though its name says so")
            done = {part: _part(path, original.read(part), pair, fill) for part in parts}
            for member in members:
                copy.writestr(deepcopy(member), done.get(member) or original.read(member))
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{path}: not a Word document, or one with a password") from error
    return out.getvalue()


def _part(path: Path, content: bytes, pair: Pair, fill: Fill) -> bytes:
    root = parse_xml(path, content)
    word = f"{{{etree.QName(root).namespace}}}"
    # As each ends, so that a text box is done before the paragraph that holds it.
    ends = etree.iterwalk(root, tag=word + "p")
    changed = [_Paragraph(p, word, pair[1]).translate(fill) for _, p in list(ends)]
    return written_xml(root, content) if any(changed) else content


class _Paragraph:
    """Its commonest formatting needs no tag."""

    def __init__(self, element: Element, word: str, language: str) -> None:
        self._element, self._word, self._language = element, word, language
        self._formats: dict[bytes, Element | None] = {}
        self._starts: list[Element] = []  # of bookmarks and comments, which then span all of it
        self._ends: list[Element] = []
        self._tagged = Tagged()

    def translate(self, fill: Fill) -> bool:
        sizes: Counter[bytes] = Counter()
        for text in self._element.iterfind(f"{self._word}r/{self._word}t"):
            sizes[self._format_of(text.getparent())] += len(text.text or "")
        usual = max(sizes, key=sizes.__getitem__, default=b"")
        self._tag(self._element, usual)
        if (content := self._tagged.translated(fill)) is None:
            return False
        self._element[:] = [*filter(_is_property, self._element), *self._starts]
        self._write(content, self._element, usual)
        self._element.extend(self._ends)
        return True

    def _tag(self, parent: Element, usual: bytes) -> None:
        """A payload is a format, an element that holds runs, or a list of those that stay."""
        tagged = self._tagged
        for kind, group in groupby(self._items(parent), lambda item: item[0]):
            elements = [element for _, element in group]
            if isinstance(kind, bytes):
                end = tagged.open(kind) if kind != usual else ""
                tagged.add("".join(text.text or "‑" * (name_of(text) != "t") for text in elements))
                tagged.text += end
            elif kind == "holder":
                for holder in elements:
                    end = tagged.open(holder)
                    self._tag(holder, usual)
                    tagged.text += end
            else:
                tagged.place(elements, breaks=kind == "break")

    def _items(self, parent: Element) -> Iterator[tuple[bytes | str, Element]]:
        """Each text with its format, and all else with its kind. A field is one thing."""
        marks = [m.get(self._word + "fldCharType") for m in parent.iterfind("{*}r/{*}fldChar")]
        # A table of contents goes on beyond its paragraph, and its entries are text.
        depth, beyond = 0, marks.count("begin") - marks.count("end")
        for child in parent:
            name = name_of(child)
            if name.endswith(("Start", "End")):
                (self._starts if name.endswith("Start") else self._ends).append(child)
            elif name != "r" and name not in _HINTS and not _is_property(child):
                yield "holder" if name in _HOLD_RUNS and depth <= max(beyond, 0) else "code", child
            for part in child if name == "r" else ():
                mark = part.get(self._word + "fldCharType")
                depth += mark == "begin"
                if name_of(part) in ("t", "noBreakHyphen") and depth <= max(beyond, 0):
                    yield self._format_of(child), part
                elif name_of(part) not in _HINTS and not _is_property(part):
                    run = self._run(child.find(self._word + "rPr"))
                    run.append(deepcopy(part))
                    yield "break" if name_of(part) in _BREAKS and depth <= 0 else "code", run
                depth = max(0, depth - (mark == "end"))

    def _format_of(self, run: Element | None) -> bytes:
        """Word cuts a run wherever its language changes, though it looks the same."""
        properties = None if run is None else run.find(self._word + "rPr")
        shown = [p for p in _children(properties) if name_of(p) not in ("lang", "noProof")]
        self._formats.setdefault(key := b"".join(map(etree.tostring, shown)), properties)
        return key

    def _write(self, content: list[str | Node], parent: Element, style: bytes) -> None:
        for item in content:
            if isinstance(item, str):
                parent.append(run := self._run(self._formats.get(style)))
                for language in run.iterfind("{*}rPr/{*}lang"):
                    language.set(self._word + "val", self._language)
                etree.SubElement(run, self._word + "t", {XML + "space": "preserve"}).text = item
            elif isinstance(item.payload, bytes):
                self._write(item.content, parent, item.payload)
            elif isinstance(item.payload, list):
                parent.extend(item.payload)
            else:
                parent.append(holder := item.payload)
                holder[:] = [*filter(_is_property, holder)]
                self._write(item.content, holder, style)

    def _run(self, properties: Element | None) -> Element:
        run = self._element.makeelement(self._word + "r")
        run.extend([] if properties is None else [deepcopy(properties)])
        return run


def _children(element: Element | None) -> list[Element]:
    return [] if element is None else list(element)


def _is_property(element: Element) -> bool:
    return name_of(element).endswith("Pr")
