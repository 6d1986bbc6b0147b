"""What the readers of translators' files have in common."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from producers.errors import InputError, logger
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

    def reversed(self) -> Unit:
        return self._replace(source=self.target, target=self.source)


@lru_cache(maxsize=256)
def primary(tag: str, pair: tuple[str, ...] = ()) -> str:
    """`zh` for zh-Hant-TW. Unlike a column's name, a language tag is always a language."""
    return language(re.split("[-_]", tag)[0], pair)


def language_tag(element: Element) -> str:
    return element.get(XML + "lang") or element.get("lang") or ""


def other_languages(path: Path | str, found: Iterable[str], pair: Pair) -> InputError:
    return InputError(f"{path}: holds {_listed(found)}, and not {'-'.join(pair)}")


def report_others(path: Path | str, others: Counter[str], paired: bool, pair: Pair) -> None:
    """Counts the units in other languages, or refuses a file that holds nothing else."""
    if others and not paired:
        raise other_languages(path, others, pair)
    if others:
        logger.warning("%s: units in %s are left out: %d", path, _listed(others), others.total())


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(name[:30] or "an unnamed language" for name in names)[:12])


def direction(source: str, target: str, pair: Pair) -> int:
    """1 if these tags are the pair's, -1 if reversed, and else 0. A missing tag fits any."""
    codes = primary(source, pair), primary(target, pair)
    if all(code in ("", wanted) for code, wanted in zip(codes, pair, strict=True)):
        return 1
    return -1 if codes == pair[::-1] else 0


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
