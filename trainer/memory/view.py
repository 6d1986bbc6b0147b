"""The pairs that one moment may see."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from trainer.memory.store import Entry, Gram, Span, Store

MOST_ASIDE = 2000  # pairs that are left out of ages


@dataclass(frozen=True)
class MemoryView:
    """Newest first. A roll-back leaves a gap, and a server adds a store of the latest edits."""

    spans: tuple[tuple[Store, Span], ...]
    position: float = math.inf  # in the log; later retractions have not happened yet

    def between(self, start: int, end: int) -> "MemoryView":
        clipped = ((store, (max(a, start), min(b, end))) for store, (a, b) in self.spans)
        return replace(self, spans=tuple(each for each in clipped if each[1][0] < each[1][1]))

    def distance(self, ordinal: int) -> int:
        """1 for the newest pair. That of ordinal 0 is the number of pairs."""
        return sum(max(0, end - max(start, ordinal)) for _, (start, end) in self.spans)

    def age(self, ordinal: int) -> int:
        """The distance in sound pairs, so that a run of wrong ones leaves the memory as it was."""
        return self.distance(ordinal) - len(self._aside) + bisect_left(self._aside, ordinal)

    @cached_property
    def _aside(self) -> list[int]:
        return sorted(o for store, span in self.spans for o in store.set_aside(span, MOST_ASIDE))

    def newest(self, count: int) -> Iterator[Span]:
        for _, (start, end) in self.spans:
            if count > 0:
                yield max(start, end - count), end
            count -= end - start

    def store_of(self, ordinal: int) -> Store:
        return next(store for store, (start, _) in self.spans if ordinal >= start)

    def with_gram(self, gram: Gram, most: int) -> list[int]:
        found: list[int] = []
        for store, span in self.spans:
            if len(found) < most:
                found += store.with_gram(gram, span, most - len(found))
        return found

    def with_source(self, source: str) -> Iterator[Entry]:
        return (entry for store, span in self.spans for entry in store.with_source(source, span))

    def with_id(self, segment_id: str) -> Iterator[Entry]:
        return (entry for store, span in self.spans for entry in store.with_id(segment_id, span))

    def lessons(self, start: int, end: int) -> list[Entry]:
        """The pairs in a range that are to be learned, oldest first."""
        spans = self.between(start, end).spans
        found = [entry for store, span in spans for entry in store.entries(span)]
        return [entry for entry in reversed(found) if self.sound(entry) and self.stands(entry)]

    def lessons_at(self, ordinals: Iterable[int]) -> list[Entry]:
        return [entry for ordinal in ordinals for entry in self.lessons(ordinal, ordinal + 1)]

    def stands(self, entry: Entry) -> bool:
        """Neither revised nor retracted."""
        revised = next(self.with_id(entry.id)).ordinal != entry.ordinal
        return not (revised or any(s.retracted(entry, self.position) for s, _ in self.spans))

    def repeat(self, source: str, confirmed_only: bool = False) -> str | None:
        """The latest translation of this very source."""
        for entry in self.with_source(source):
            trusted = entry.confirmed or (not confirmed_only and self.sound(entry))
            if trusted and self.stands(entry):
                return entry.target
        return None

    def sound(self, entry: Entry) -> bool:
        return entry.sound and not any(s.withdrawn(entry.ordinal, span) for s, span in self.spans)
