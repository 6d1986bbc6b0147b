"""What the readers of translators' files have in common."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from producers.errors import InputError
from producers.languages import Pair, language
from producers.markup import XML, Element


class Unit(NamedTuple):
    line: int
    source: str
    target: str
    time: datetime | None = None
    id: str = ""
    """Only where it is unique among all files, since the same id twice is a revision."""
    key: str = ""
    """What tells it from its neighbours, however it is edited."""
    confirmed: bool = True
    original: str | None = None
    """The language that it was first said in."""
    author: str = ""
    """Who last changed the translation, or else who made it."""


@lru_cache(maxsize=256)
def primary(tag: str) -> str:
    """`zh` for zh-Hant-TW. Unlike a column's name, a language tag is always a language."""
    return language(re.split("[-_]", tag)[0])


def language_tag(element: Element) -> str:
    return element.get(XML + "lang") or element.get("lang") or ""


def other_languages(path: Path, found: Iterable[str], pair: Pair) -> InputError:
    names = ", ".join(sorted(name[:30] or "an unnamed language" for name in found)[:12])
    return InputError(f"{path}: holds {names}, and not {'-'.join(pair)}")


def stamped(*stamps: str | None) -> datetime | None:
    """The first that is an ISO time. Tools write all sorts here, which is no reason to refuse."""
    for stamp in filter(None, stamps):
        try:
            moment = datetime.fromisoformat(stamp)
        except ValueError:
            continue
        if moment.year > 1900:  # .NET writes the year 1 for "never"
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
