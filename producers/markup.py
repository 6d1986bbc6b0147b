"""XML as a stream of elements, in flat memory. Entities are never expanded or fetched."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, cast

from lxml import etree
from lxml.etree import _Element as Element

from producers.errors import InputError, logger
from producers.opening import opened

XML = "{http://www.w3.org/XML/1998/namespace}"
_CONTROL = re.compile(rb"&#(?:x0*([0-8bcef]|1[0-9a-f])|0*([0-8]|1[124-9]|2\d|3[01]));", re.I)
_WORD_HYPHENS = {30: b"-", 31: b""}  # non-breaking, and optional


def root_of(path: Path) -> Element:
    """The first element, for its name and attributes."""
    with closing(_parse(path, "start", None)) as starts:
        root = next(starts)
    declared = root.getroottree().docinfo.internalDTD
    if declared and (entities := declared.entities()):  # type: ignore[attr-defined]
        raise InputError(
            f"{path}: declares the XML entity {entities[0].name}, and entities are never expanded"
        )
    return root


def elements(path: Path, *names: str) -> Iterator[Element]:
    """Those of these names, in any namespace, as each ends. What came before it is then dropped."""
    root_of(path)
    for element in _parse(path, "end", [f"{{*}}{name}" for name in names]):
        for entity in element.iter(etree.Entity):
            raise InputError(
                f"{path}, line {line_of(element)}: {entity.text} is not defined in XML; "
                "write the character itself"
            )
        yield element
        while (parent := element.getparent()) is not None:
            while element.getprevious() is not None:
                del parent[0]
            element = parent


def name_of(element: Element) -> str:
    """Without its namespace. Comments and processing instructions have none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def line_of(element: Element) -> int:
    return cast(int, element.sourceline)


class _Mended:
    """A file without the control characters that Trados copies from Word, though XML bans them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._line = file, 1
        self.first: str | None = None

    def read(self, size: int) -> bytes:
        chunk = self._file.read(size)
        while re.search(rb"&(#\w{0,8})?\Z", chunk[-10:]) and (more := self._file.read(1)):
            chunk += more
        if self.first is None and (found := _CONTROL.search(chunk)):
            line = self._line + chunk.count(b"\n", 0, found.start())
            self.first = f"line {line}: {found[0].decode()}"
        self._line += chunk.count(b"\n")
        return _CONTROL.sub(
            lambda ref: _WORD_HYPHENS.get(int(ref[1], 16) if ref[1] else int(ref[2]), b" "), chunk
        )


def _parse(path: Path, event: str, tags: list[str] | None) -> Generator[Element, None, None]:
    with opened(path) as raw:
        file = _Mended(raw)
        # Trados puts the whole original document in one text node, hence huge_tree.
        parser = etree.iterparse(
            file, (event,), tag=tags, resolve_entities=False, no_network=True, huge_tree=True
        )
        try:
            yield from (element for _, element in parser)
        except etree.XMLSyntaxError as error:
            faults = parser.error_log.filter_from_errors()
            line, cause = (faults[0].line, faults[0].message) if faults else (1, "it is empty")
            cause = re.sub(r"\s+", " ", cause).strip()
            raise InputError(f"{path}, line {line}: not well-formed XML ({cause})") from error
    if file.first:
        logger.warning(
            "%s, %s is not well-formed XML; such characters are read as hyphens and spaces",
            path,
            file.first,
        )
