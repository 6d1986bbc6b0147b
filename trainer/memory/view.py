"""The memory at one moment: the pairs that count, less those that the filters set aside."""

import heapq
import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count, islice

from streams.segments import Origin
from streams.view import END, Pair, Span, View, hashed, plain
from trainer.memory.index import ROOM, USES, Sentence

MOST_ASIDE = 2000  # pairs that are left out of ages
Trust = Callable[[Pair, View], bool]  # whether an imported pair's target translates its source


@dataclass(frozen=True, eq=False)
class MemoryView:
    log: View
    # By ordinal: the ordinal of the pair that showed it to be wrong.
    set_aside: Mapping[int, int] = field(default_factory=dict)
    history: bool = True  # whether replayed and imported pairs come back too, or only live edits
    trust: Trust = lambda pair, view: True

    def before(self, ordinal: int) -> MemoryView:
        return replace(self, log=self.log.within((0, ordinal)))

    def accepts(self, ordinal: int) -> bool:
        return self.set_aside.get(ordinal, END) >= self.log.end

    def trusts(self, pair: Pair) -> bool:
        """No filter has seen an import, so each pair is checked when it is about to matter."""
        return not pair.imported or self.trust(pair, self.log)

    def accepted(self, start: int, end: int) -> list[Pair]:
        """The pairs in a range that are to be learned, oldest first."""
        return [p for p in self.log.pairs(start, end, Origin.QUEUED) if self.accepts(p.ordinal)]

    def accepted_at(self, ordinals: Sequence[int]) -> list[Pair]:
        return self.log.at([*filter(self.accepts, ordinals)])

    @cached_property
    def size(self) -> int:
        return sum(end - start for start, end in self.log.spans) - len(self._aside)

    def age(self, ordinal: int) -> int:
        """1 for the newest pair. Those set aside don't count, so that wrong ones age nothing."""
        newer = bisect_left(self._aside, ordinal) - len(self._aside)
        for start, end in self._newest_first:
            if start <= ordinal < end:
                return max(1, newer + end - ordinal)
            newer += end - start
        return max(1, newer)

    @cached_property
    def _newest_first(self) -> list[Span]:
        """An import is older than all of the stream, whenever it came."""
        edges = [0, *chain(*self.log.imports), END]
        stream = self.log.within(*zip(edges[::2], edges[1::2], strict=True)).spans
        return [*self.log.imports, *stream][::-1]

    @cached_property
    def _hidden(self) -> set[int]:
        end = self.log.end
        return {ordinal for ordinal, shown_by in self.set_aside.items() if shown_by < end}

    @cached_property
    def _aside(self) -> list[int]:
        return [*filter(self.log.__contains__, sorted(self._hidden)[-MOST_ASIDE:])]

    def repeat(self, source: str) -> Sentence | None:
        """The translation to give for this very source, if there is one."""
        return next(filter(self._comes_back, self.translations(source)), None)

    def translations(self, source: str) -> Iterator[Sentence]:
        """The latest first, whether it came alone or in a longer text."""
        pairs = self.log.with_source(source)
        whole = (Sentence(pair.ordinal * ROOM, pair.source, pair.target, pair) for pair in pairs)
        return heapq.merge(whole, self._within(source), key=precedence, reverse=True)

    def uses(self, term: str, most: int) -> list[int]:
        """The numbers of the latest sentences that hold it, newest first."""
        tables = USES if self.log.imports else USES[:1]
        places = ((table, span) for table in tables for span in reversed(self.log.spans))
        pages = chain.from_iterable(self._pages(term, most, *place) for place in places)
        return [*islice(chain.from_iterable(pages), most)]

    def sentences(self, numbers: Sequence[int]) -> list[Sentence]:
        """Those of these that count, in the order given."""
        pairs = {pair.ordinal: pair for pair in self.log.at([n // ROOM for n in numbers])}
        query = "SELECT number, source, target FROM json_each(?) JOIN sentences ON number = value"
        own = {number: texts for number, *texts in self.log.db.rows(query, json.dumps(numbers))}
        found = ((number, pairs[number // ROOM]) for number in numbers if number // ROOM in pairs)
        texts = ((n, own.get(n) or (pair.source, pair.target), pair) for n, pair in found)
        return [Sentence(number, source, target, pair) for number, (source, target), pair in texts]

    def _comes_back(self, sentence: Sentence) -> bool:
        pair = sentence.pair
        return pair.live or (self.history and self.accepts(pair.ordinal) and self.trusts(pair))

    def _pages(self, term: str, size: int, table: str, span: Span) -> Iterator[list[int]]:
        query = f"""SELECT json_group_array(rowid) FROM (SELECT rowid FROM {table}
            WHERE {table} MATCH ? AND rowid >= ? AND rowid < ? ORDER BY rowid DESC LIMIT ?)"""
        first, before, hidden = span[0] * ROOM, span[1] * ROOM, self._hidden
        while True:
            page = json.loads(self.log.db.value(query, f'"{term}"', first, before, size))
            yield [number for number in page if number // ROOM not in hidden] if hidden else page
            if len(page) < size:
                return
            before = page[-1]

    def _within(self, source: str) -> Iterator[Sentence]:
        query = """SELECT number FROM sentences WHERE hash = ? AND number < ?
            ORDER BY rank DESC, number DESC LIMIT 1 OFFSET ?"""
        source = plain(source)
        for done in count():
            number = self.log.db.value(query, hashed(source), self.log.end * ROOM, done)
            if number is None:
                return
            yield from (each for each in self.sentences([number]) if plain(each.source) == source)


def precedence(sentence: Sentence) -> tuple[float, int]:
    """Of two translations of one source, the greater is given."""
    return sentence.pair.rank, sentence.number
