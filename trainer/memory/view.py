"""The memory at one moment: the pairs that count, less those that the filters set aside."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from streams.view import END, Pair, View, hashed, plain
from trainer.memory.index import ROOM, Sentence

MOST_ASIDE = 2000  # pairs that are left out of ages


@dataclass(frozen=True, eq=False)
class MemoryView:
    log: View
    # By ordinal: the ordinal of the pair that showed it to be wrong.
    set_aside: Mapping[int, int] = field(default_factory=dict)
    history: bool = True  # whether replayed pairs come back too, and not only live edits

    def before(self, ordinal: int) -> "MemoryView":
        return replace(self, log=self.log.within((0, ordinal)))

    def accepts(self, ordinal: int) -> bool:
        return self.set_aside.get(ordinal, END) >= self.log.end

    def accepted(self, start: int, end: int) -> list[Pair]:
        """The pairs in a range that are to be learned, oldest first."""
        return [pair for pair in self.log.pairs(start, end) if self.accepts(pair.ordinal)]

    def accepted_at(self, ordinals: Sequence[int]) -> list[Pair]:
        return self.log.at([*filter(self.accepts, ordinals)])

    def distance(self, ordinal: int) -> int:
        """1 for the newest pair. That of ordinal 0 is the number of pairs."""
        return sum(max(0, end - max(start, ordinal)) for start, end in self.log.spans)

    def age(self, ordinal: int) -> int:
        """The distance in accepted pairs, so that a run of wrong ones does not age the memory."""
        return self.distance(ordinal) - len(self._aside) + bisect_left(self._aside, ordinal)

    @cached_property
    def _hidden(self) -> set[int]:
        end = self.log.end
        return {ordinal for ordinal, shown_by in self.set_aside.items() if shown_by < end}

    @cached_property
    def _aside(self) -> list[int]:
        return [*filter(self.log.__contains__, sorted(self._hidden)[-MOST_ASIDE:])]

    def repeat(self, source: str) -> Sentence | None:
        """The latest translation of this very source, whether it came alone or in a longer text."""
        whole = (
            Sentence(p.ordinal * ROOM, p.source, p.target, p) for p in self.log.with_source(source)
        )
        latest = [
            next(filter(self._comes_back, each), None) for each in (whole, self._within(source))
        ]
        return max(filter(None, latest), key=lambda sentence: sentence.number, default=None)

    def uses(self, term: str, most: int) -> list[int]:
        """The numbers of the latest sentences that hold it, newest first."""
        query = """SELECT json_group_array(rowid) FROM (SELECT rowid FROM uses
            WHERE uses MATCH ? AND rowid >= ? AND rowid < ? ORDER BY rowid DESC LIMIT ?)"""
        found: list[int] = []
        for start, end in reversed(self.log.spans):
            before, size, hidden = end * ROOM, most, self._hidden
            while len(found) < most:
                page = json.loads(self.log.db.value(query, f'"{term}"', start * ROOM, before, size))
                found += [number for number in page if number // ROOM not in hidden] if hidden else page
                if len(page) < size:
                    break
                before, size = page[-1], 2 * size
        return found[:most]

    def sentences(self, numbers: Sequence[int]) -> list[Sentence]:
        """Those of these that count, in the order given."""
        pairs = {pair.ordinal: pair for pair in self.log.at([n // ROOM for n in numbers])}
        query = "SELECT number, source, target FROM json_each(?) JOIN sentences ON number = value"
        own = {number: texts for number, *texts in self.log.db.rows(query, json.dumps(numbers))}
        found = ((number, pairs[number // ROOM]) for number in numbers if number // ROOM in pairs)
        texts = ((n, own.get(n) or (pair.source, pair.target), pair) for n, pair in found)
        return [Sentence(number, source, target, pair) for number, (source, target), pair in texts]

    def _comes_back(self, sentence: Sentence) -> bool:
        return sentence.pair.live or (self.history and self.accepts(sentence.pair.ordinal))

    def _within(self, source: str) -> Iterator[Sentence]:
        query = "SELECT max(number) FROM sentences WHERE hash = ? AND number < ?"
        source, number = plain(source), self.log.end * ROOM
        while (number := self.log.db.value(query, hashed(source), number)) is not None:
            yield from (each for each in self.sentences([number]) if plain(each.source) == source)
