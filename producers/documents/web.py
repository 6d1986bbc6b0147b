"""HTML: each run of text and inline tags between blocks, and the attributes that people read."""

import html
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import accumulate
from pathlib import Path

from producers.documents.pieces import Fill, Piece, read_text
from producers.languages import Pair

_INLINE = """a abbr b bdi bdo big br cite code data del dfn em font i img ins kbd mark q s samp
    small span strong sub sup time tt u var wbr""".split()  # noqa: SIM905
_NOT_PROSE = ("script", "style", "pre", "textarea", "svg", "math")
_VOID = ("area", "base", "col", "embed", "hr", "input", "link", "meta", "source", "track")
_READ = re.compile(r"""(?i)(\s(?:alt|title|placeholder|aria-label)\s*=\s*)(["'])(.*?)\2""", re.S)
_LANGUAGE = re.compile(r"""(?i)(<html\b[^<>]*?\slang\s*=\s*["']?)[\w-]+""")


def rewrite(path: Path, pair: Pair, fill: Fill) -> bytes:
    text, encoding = read_text(path, pair)
    text = _LANGUAGE.sub(rf"\g<1>{pair[1]}", with_translations(text, fill), count=1)
    return text.encode(encoding, "xmlcharrefreplace")


def with_translations(text: str, fill: Fill) -> str:
    page = _Page(text)
    runs = {span: fill(Piece(text[slice(*span)], True)) for span in page.runs()}
    values = (found[3] for tag in page.tags for found in _READ.finditer(tag))
    read = {value: fill(Piece(html.unescape(value))) for value in dict.fromkeys(values)}

    def attribute(found: re.Match[str]) -> str:
        new = read.get(found[3])
        return f"{found[1]}{found[2]}{html.escape(new)}{found[2]}" if new else found[0]

    out, done = [], 0
    for (start, end), translation in runs.items():
        out += [text[done:start], translation or text[start:end]]
        done = end
    tags = set(page.tags)
    return re.sub(
        r"""<\w(?:[^<>"']|"[^"]*+"|'[^']*+')*+>""",
        lambda tag: _READ.sub(attribute, tag[0]) if tag[0] in tags else tag[0],
        "".join(out) + text[done:],
    )


class _Page(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__(convert_charrefs=False)
        self.tags: list[str] = []  # start tags, outside all that is left alone
        self._text, self._marks = text, list[tuple[int, bool]]()  # offsets; whether prose begins
        self._starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self._skipped: list[str] = []  # the element that is left alone, once for each nesting
        self.feed(text)
        self.close()

    def runs(self) -> Iterator[tuple[int, int]]:
        start = None
        for at, is_prose in [*self._marks, (len(self._text), False)]:
            if is_prose and start is None:
                start = at
            elif not is_prose and start is not None:
                if (run := self._text[start:at]).strip():
                    yield at - len(run.lstrip()), start + len(run.rstrip())
                start = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        named = dict(attrs)
        kept = named.get("translate") == "no" or "notranslate" in (named.get("class") or "").split()
        self._mark(tag in _INLINE)
        if not (self._skipped or kept):
            self.tags.append(self.get_starttag_text() or "")
        begins = (kept or tag in _NOT_PROSE) and tag not in (*_INLINE, *_VOID)
        if tag in self._skipped or (begins and not self._skipped):
            self._skipped.append(tag)

    def handle_endtag(self, tag: str) -> None:
        self._mark(tag in _INLINE)
        if tag in self._skipped:
            self._skipped.pop()

    def handle_data(self, data: str) -> None:
        self._mark(True)

    def handle_comment(self, data: str) -> None:
        self._mark(False)

    handle_entityref = handle_charref = handle_data  # type: ignore[assignment]
    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]

    def _mark(self, is_prose: bool) -> None:
        line, column = self.getpos()
        self._marks.append((self._starts[line - 1] + column, is_prose and not self._skipped))
