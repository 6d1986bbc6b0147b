"""Pairs by their text, author and date."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

from producers.languages import folded
from streams.segments import Origin
from streams.view import Pair, View, plain


@dataclass(frozen=True)
class Search:
    text: str | None = None  # in the source or the target, whatever its case and accents
    author: str | None = None
    since: date | None = None  # days in UTC, both included
    until: date | None = None
    live: bool = False

    def condition(self) -> tuple[Any, ...]:
        """In SQL, with its values. It leaves out the text, since SQLite folds only ASCII."""
        start = self.since and datetime.combine(self.since, time.min, UTC).timestamp()
        end = self.until and datetime.combine(self.until, time.max, UTC).timestamp()
        tests = {"author = ? COLLATE NOCASE": self.author, "time >= ?": start, "time <= ?": end}
        tests["origin = ?"] = Origin.LIVE if self.live else None
        given = {test: value for test, value in tests.items() if value is not None}
        return " AND ".join(given) or "true", *given.values()

    def pairs(self, view: View, newest_first: bool = False) -> Iterator[Pair]:
        step, wanted = -1 if newest_first else 1, _simple(self.text or "")
        for page in view.pages()[::step]:
            for pair in view.among(page, *self.condition())[::step]:
                if not wanted or wanted in _simple(pair.source) or wanted in _simple(pair.target):
                    yield pair


def as_row(pair: Pair) -> dict[str, Any]:
    moment = datetime.fromtimestamp(pair.time, UTC).isoformat(timespec="seconds")
    row = {"id": pair.id, "time": moment, "source": pair.source, "target": pair.target}
    return row | ({"author": pair.author} if pair.author else {})


def _simple(text: str) -> str:
    return plain(text.translate(_FOLDED))


class _Folded(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return self.setdefault(code, folded(chr(code)).replace("’", "'"))


_FOLDED = _Folded()
