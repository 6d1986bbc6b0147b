"""Whether an imported pair's target translates its source. Memories are often misaligned.

A right source makes its target far likelier than no source does, and a wrong one does not.
"""

from functools import lru_cache
from statistics import median

from streams.view import Pair, Span, View
from streams.words import words
from trainer.forced import read
from trainer.learning.filters import IDIOM, SUSPECT_LOSS, plain_doubt, texts_of
from trainer.model import Model

HELPED_BELOW = 0.8  # a right pair's loss, as a share of its target's with no source
SAMPLE = 9  # pairs of an import that show whether the model can tell at all


class AlignmentCheck:
    """By the base model, and for each pair alone, so that a verdict never changes."""

    def __init__(self, base: Model) -> None:
        self._base, self._can_tell = base, dict[Span, bool]()
        self._loss = lru_cache(20_000)(self._read)

    def __call__(self, pair: Pair, view: View) -> bool:
        source, target = texts_of(self._base, pair)
        if plain_doubt(self._base, source, target):
            return False
        if len(words(target)) <= IDIOM or self._loss(source, target) < SUSPECT_LOSS:
            return True
        if self._share(source, target) < HELPED_BELOW:
            return True
        start, end = span = next(span for span in view.imports if pair.ordinal < span[1])
        if span not in self._can_tell:
            sample = range(start, end, -(-(end - start) // SAMPLE))
            self._can_tell[span] = (
                median(self._best_share(at, view) for at in sample) < HELPED_BELOW
            )
        return not self._can_tell[span]

    def _best_share(self, ordinal: int, view: View) -> float:
        """Also under its neighbours' sources, since a whole file may be off by a line."""
        near = {p.ordinal: texts_of(self._base, p) for p in view.pairs(ordinal - 1, ordinal + 2)}
        sources = (source for source, _ in near.values() if ordinal in near)
        return min((self._share(source, near[ordinal][1]) for source in sources), default=0)

    def _share(self, source: str, target: str) -> float:
        return self._loss(source, target) / (self._loss(".", target) + 1e-6)

    def _read(self, source: str, target: str) -> float:
        """The loss per token, or 0 for a pair that is too long to judge."""
        (forced,) = read(self._base, [(source, target)], rough=True)
        return float(forced.losses.mean()) if forced else 0
