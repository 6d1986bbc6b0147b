"""The pairs that count at one moment of the log."""

import json
import zlib
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from streams.segments import Origin
from streams.sqlite import Database

Span = tuple[int, int]  # ordinals; the end is exclusive
END = 1 << 50  # after every position and ordinal
PAGE = 2000  # rows read at a time, at most


class Pair(NamedTuple):
    """A segment that was no duplicate."""

    ordinal: int  # how many pairs came before it
    position: int  # in the log
    id: str
    source: str
    target: str
    time: float  # in seconds since 1970
    origin: int  # an Origin
    author: str | None
    revises: int | None  # the position of the pair that it took the place of
    shown: str | None
    served: str | None
    marked_source: str | None  # with inline tags, where the server took some out
    marked_target: str | None

    @property
    def live(self) -> bool:
        return self.origin == Origin.LIVE

    @property
    def erased(self) -> bool:
        return not self.source

    @property
    def imported(self) -> bool:
        return self.origin >= Origin.QUEUED

    @property
    def rank(self) -> float:
        """Among a source's translations, the stream's come first, and then imports by date."""
        return self.time if self.imported else END


COLUMNS = ", ".join(Pair._fields)


def retracts(pair: str) -> str:
    """In SQL: whether a row of `retractions` applies to the row of `pairs` that has this name."""
    return f"""retractions.id = {pair}.id AND retractions.position > {pair}.position
        AND coalesce(retractions.one, {pair}.position) = {pair}.position"""


def plain(text: str) -> str:
    """Sources that differ only in their spaces are the same source."""
    return " ".join(text.split())


def hashed(text: str) -> int:
    """Four bytes. A collision costs one useless look at a row."""
    return zlib.crc32(text.encode()) - (1 << 31)


@dataclass(frozen=True)
class View:
    """A pair counts if it lies in the spans, and was neither revised there nor retracted."""

    db: Database
    spans: tuple[Span, ...]  # oldest first; a roll-back leaves a gap
    position: int  # retractions and changes of the glossary count up to here

    @property
    def end(self) -> int:
        return self.spans[-1][1] if self.spans else 0

    def count(self) -> int:
        doubtful = """SELECT ordinal FROM pairs WHERE id IN (SELECT id FROM retractions) UNION
            SELECT ordinal FROM pairs WHERE position IN
                (SELECT revises FROM pairs WHERE revises NOT NULL)"""
        ordinals = [ordinal for (ordinal,) in self.db.rows(doubtful) if ordinal in self]
        return (
            sum(end - start for start, end in self.spans) - len(ordinals) + len(self.at(ordinals))
        )

    def __contains__(self, ordinal: int) -> bool:
        return bisect(self._edges, ordinal) % 2 == 1

    @cached_property
    def _edges(self) -> list[int]:
        return [*chain(*self.spans)]

    def within(self, *spans: Span) -> View:
        """As if no other pairs had come."""
        cuts = ((max(a, start), min(b, end)) for a, b in self.spans for start, end in spans)
        return replace(self, spans=tuple(cut for cut in cuts if cut[0] < cut[1]))

    def pairs(
        self, start: int = 0, end: int = END, up_to: Origin = Origin.IMPORTED
    ) -> Iterator[Pair]:
        """Those with ordinals in a range, and origins `up_to` one, oldest first."""
        for page in self.within((start, end)).pages():
            yield from self.among(page, "+origin <= ?", up_to)

    def pages(self) -> list[Span]:
        """Its spans, cut short enough to be read at once."""
        return [(at, min(at + PAGE, b)) for a, b in self.spans for at in range(a, b, PAGE)]

    def among(self, page: Span, condition: str, *values: object) -> list[Pair]:
        wanted = f"ordinal >= ? AND ordinal < ? AND source != '' AND {condition}"
        return [*self._counting(wanted, *page, *values)]

    def at(self, ordinals: Sequence[int]) -> list[Pair]:
        """In the order given."""
        return [pair for pair in self._at(ordinals) if not pair.erased]

    def _at(self, ordinals: Sequence[int]) -> list[Pair]:
        among = "ordinal IN (SELECT value FROM json_each(?))"
        ours = json.dumps([*filter(self.__contains__, ordinals)])
        found = {pair.ordinal: pair for pair in self._counting(among, ours)}
        return [found[ordinal] for ordinal in ordinals if ordinal in found]

    def with_id(self, segment_id: str) -> Pair | None:
        """An erased pair holds its id's place until it is retracted, as it did with its text."""
        return next(self._first("id", segment_id, "ordinal DESC"), None)

    def with_source(self, source: str) -> Iterator[Pair]:
        """By rank, and then newest first."""
        source = plain(source)
        found = self._first("hash", hashed(source), "rank DESC, ordinal DESC")
        return (pair for pair in found if plain(pair.source) == source)

    @cached_property
    def imports(self) -> tuple[Span, ...]:
        """Its unbroken runs of imported pairs."""
        return self.within(*self.db.rows("SELECT * FROM imports ORDER BY 1")).spans

    @cached_property
    def has_live(self) -> bool:
        query = "SELECT 1 FROM pairs WHERE origin = ? AND ordinal < ? LIMIT 1"
        return bool(self.db.rows(query, Origin.LIVE, self.end))

    @property
    def glossary(self) -> dict[str, list[str]]:
        """Each term's translations. A roll-back leaves them as they are."""
        query = "SELECT terms FROM glossaries WHERE position < ? ORDER BY position"
        changes = (json.loads(terms) for (terms,) in self.db.rows(query, self.position))
        terms = {term: wanted for change in changes for term, wanted in change.items()}
        return {term: wanted for term, wanted in terms.items() if wanted}

    @property
    def glossary_changed(self) -> int | None:
        """The position of its last change, by which to cache what is made of it."""
        query = "SELECT max(position) FROM glossaries WHERE position < ?"
        return self.db.value(query, self.position)

    def _first(self, column: str, value: object, order: str) -> Iterator[Pair]:
        """In growing pages: a formula may have come thousands of times, and one is often enough."""
        query = f"""SELECT ordinal FROM pairs WHERE {column} = ? AND ordinal < ?
            ORDER BY {order} LIMIT ? OFFSET ?"""
        done, size = 0, 1
        while ordinals := [row[0] for row in self.db.rows(query, value, self.end, size, done)]:
            yield from self._at(ordinals)
            done, size = done + size, min(8 * size, PAGE)

    def _counting(self, condition: str, *values: object) -> Iterator[Pair]:
        stands = "NOT EXISTS (SELECT 1 FROM retractions WHERE {} AND retractions.position < ?)"
        query = f"""
            SELECT {COLUMNS}, (
                SELECT group_concat(ordinal) FROM pairs AS later
                WHERE id = p.id AND ordinal > p.ordinal AND {stands.format(retracts("later"))}
            ) FROM pairs AS p WHERE {stands.format(retracts("p"))} AND {condition}
            ORDER BY ordinal"""
        for *row, revisions in self.db.rows(query, self.position, self.position, *values):
            revised = revisions and any(int(each) in self for each in revisions.split(","))
            if not revised:
                yield Pair._make(row)
