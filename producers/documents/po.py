"""Gettext's PO files. Each empty message gets a fuzzy translation; other lines stay as they are."""

import re
from pathlib import Path

lazy import polib

from producers.cat.po import catalog_of
from producers.documents.pieces import Fill, Piece, line_end
from producers.languages import Pair
from producers.units import other_languages

_STRING = r'"((?:[^"\\\n]|\\.)*+)"'
_STRINGS = r'(?:\s*+"(?:[^"\\\n]|\\.)*+")++'
_EMPTY = re.compile(
    rf"""^(?P<comments>(?:\#(?!~).*+\n)*+)
    (?P<message>(?:msgctxt{_STRINGS}\s*+)?msgid(?P<one>{_STRINGS})\s*+
        (?:msgid_plural(?P<many>{_STRINGS})\s*+)?)
    (?P<forms>(?:\s*+msgstr(?:\[\d+\])?(?:\s*+"")++)++)(?!\s*+(?:"|msgstr))""",
    re.M | re.X,
)


def rewrite(path: Path, pair: Pair, fill: Fill) -> bytes:
    catalog = catalog_of(path, pair)
    if catalog.way < 0:
        raise other_languages(path, [" to ".join(pair[::-1])], pair)
    text = catalog.text.replace(newline := line_end(catalog.text), "\n")

    def entry(found: re.Match[str]) -> str:
        sources = [
            polib.unescape("".join(re.findall(_STRING, found[n] or ""))) for n in ("one", "many")
        ]
        one, many = (fill(Piece(source)) for source in sources)
        if one is None:
            return found[0]

        def form(empty: re.Match[str]) -> str:
            index = empty[2] and int(empty[2])
            target = many if many and index != catalog.forms[0] else one
            return f'{empty[1]} "{polib.escape(target)}"'

        forms = re.sub(r'(msgstr(?:\[(\d+)\])?)(?:\s*"")+', form, found["forms"])
        return _fuzzy(found["comments"]) + found["message"] + forms

    text = re.sub(r"(charset=)[\w-]+", r"\1UTF-8", _EMPTY.sub(entry, text), count=1)
    return text.replace("\n", newline).encode()


def _fuzzy(comments: str) -> str:
    if re.search(r"^#,.*\bfuzzy\b", comments, re.M):
        return comments
    flagged, found = re.subn("^#,", "#, fuzzy,", comments, count=1, flags=re.M)
    return flagged if found else re.sub(r"^(?=#\|)|\Z", "#, fuzzy\n", comments, count=1, flags=re.M)
