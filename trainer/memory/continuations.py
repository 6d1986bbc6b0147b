"""How the recalled targets went on after the tokens that were just written.

This takes only their text, so a sentence counts here whether or not its keys were read. The work is
on small tables of whole numbers, which NumPy does in fewer microseconds than torch, on any device.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.words import words
from trainer.engine.packing import Ids
from trainer.engine.search import NONE
from trainer.memory.recall import Match

type Ints = NDArray[np.int64]
type Floats = NDArray[np.float32]
ORDERS = np.array([0, 1, 2, 3, 5])  # tokens in a context
EACH = 7  # features for each order; the last is of the context, whatever follows it
OF_CONTINUATIONS = len(ORDERS) * EACH
# A code's bits are, from the highest: a source of the batch, a context's hash, and a token.
CONTEXT_BITS, TOKEN_BITS = 33, 20
_FACTORS = np.random.RandomState(0).randint(1 << 38, size=ORDERS[-1], dtype=np.int64)
_AROUND = np.array([1, 2, 3, 4, 3, 2, 1]) / 16  # how much each word near a place counts
SURE, WORTH = 0.2, 0.3  # added to a drafted token's share; the least chance of a whole draft
_words = lru_cache(2000)(words)


class Table(NamedTuple):
    """An entry for each context and each token that followed it, in the order of their codes."""

    codes: Ints
    features: Floats  # [entries, EACH]
    best: Ints  # the token that most often follows the entry's context
    share: Floats  # that token's


def table(
    index: int,
    source: str,
    matches: Sequence[Match],
    sentences: Ints,
    labels: Ints,
    contexts: Ints,
) -> Table:
    """For one source. The arrays give each recalled token's match, itself, and those before it."""
    alike = _alike_nearby(source, matches, sentences)
    ages, similarities = np.array([(m.features[0], m.similarity) for m in matches])[sentences].T
    codes, entries = np.unique(_codes(index, contexts) | labels[:, None], return_inverse=True)
    entries = entries.ravel()  # [tokens * ORDERS]
    context = np.diff(codes >> TOKEN_BITS, prepend=-1).astype(bool).cumsum() - 1  # of each entry

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(entries, values.repeat(len(ORDERS)))

    def most(values: np.ndarray) -> np.ndarray:
        np.maximum.at(found := np.zeros(len(codes)), entries, values.repeat(len(ORDERS)))
        return found

    times, weights = np.bincount(entries), total(np.exp(2 * alike + 3 * similarities) / 8)
    shares = weights / (np.bincount(context, weights)[context] + 1)
    features = [
        np.log1p(times),
        np.log1p(weights),
        np.log1p(4 * total(np.exp(-2 * ages))),
        2 * shares,
        2 * most(similarities),
        most(alike),
        np.log1p(np.bincount(context, times))[context] / 2,
    ]
    best = (context - shares).argsort(kind="stable")[context.searchsorted(context)]
    tokens = codes[best] % (1 << TOKEN_BITS)
    return Table(codes, np.stack(features, 1, dtype="f4"), tokens, shares[best].astype("f4"))


class Continuations:
    """For a batch of sources."""

    def __init__(self, tables: Sequence[Table]) -> None:
        # A last entry that matches nothing, so that every search finds a row.
        last = [np.iinfo(np.int64).max], np.zeros((1, EACH), "f4"), [NONE], np.zeros(1, "f4")
        self._table = Table(*map(np.concatenate, zip(*tables, last, strict=True)))

    def after(self, sources: Ints, said: Ints, candidates: Ints) -> tuple[Ints, Floats]:
        """The candidates [positions, n] and each order's best, and the features of them all."""
        codes, features, best, _ = self._table
        contexts = _codes(sources[:, None], said)
        at, met = self._find(contexts)
        proposed = np.where(met, best[at], candidates[:, -1:])[:, 1:]
        candidates = np.concatenate([candidates, proposed], 1)
        wanted = contexts[:, None] | candidates[..., None]  # [positions, candidates, ORDERS]
        entries = codes.searchsorted(wanted)
        found = features[entries] * (codes[entries] == wanted)[..., None]
        found[..., -1] = (features[at, -1] * met)[:, None]
        return candidates, found.reshape(*candidates.shape, -1)

    def draft(self, source: int, output: Ids) -> Iterator[int]:
        """The likeliest way on, for as long as it is worth a row of a step."""
        said, chance = [*reversed(output), *[NONE] * ORDERS[-1]], 1.0
        while True:
            at, met = self._find(_codes(source, np.array([said[: ORDERS[-1]]]))[0])
            shares = self._table.share[at] * met * (1 + ORDERS / 10)
            order = shares.argmax()
            if (chance := chance * min(0.95, SURE + shares[order])) < WORTH:
                return
            said.insert(0, int(self._table.best[at[order]]))
            yield said[0]

    def _find(self, contexts: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        """Each one's first entry, and whether it has any."""
        at = self._table.codes.searchsorted(contexts)
        return at, self._table.codes[at] >> TOKEN_BITS == contexts >> TOKEN_BITS


def _codes(sources: int | Ints, said: Ints) -> Ints:
    """From [positions, n], the latest token first, to [positions, ORDERS], with no token yet."""
    sums = np.zeros((len(said), ORDERS[-1] + 1), np.int64)
    np.cumsum((said[:, : ORDERS[-1]] - NONE + 1) * _FACTORS, 1, out=sums[:, 1:])
    return (sources << CONTEXT_BITS | sums[:, ORDERS] % (1 << CONTEXT_BITS)) << TOKEN_BITS


def _alike_nearby(source: str, matches: Sequence[Match], sentences: Ints) -> np.ndarray:
    """For each recalled token: how much of this source its own has, about as far along as it is.

    That stands in for an alignment, and tells a token of the shared phrase from the rest.
    """
    own, theirs = words(source), [_words(match.sentence.source) for match in matches]
    ids = {word: at for at, word in enumerate(own)}
    # Their words end to end, with a gap between sentences. NONE is any that we lack.
    row = np.array([ids.get(word, NONE) for each in theirs for word in (*each, "", "")])
    follows = np.zeros((len(own) + 1, len(own) + 1))
    follows[[ids[word] for word in own[:-1]], [ids[word] for word in own[1:]]] = 0.5
    pairs = follows[row, np.roll(row, -1)]
    rarities = np.append(2 / np.sqrt(np.bincount(row[row != NONE], minlength=len(own)) + 3), 0)
    alike = np.convolve(rarities[row] + pairs + np.roll(pairs, 1), _AROUND)[len(_AROUND) // 2 :]
    lengths, sizes = np.array([*map(len, theirs)]), np.bincount(sentences, minlength=len(matches))
    places = np.arange(len(sentences)) - (sizes.cumsum() - sizes)[sentences] + 0.5
    starts = (lengths + 2).cumsum() - lengths - 2
    return alike[(starts[sentences] + places * lengths[sentences] / sizes[sentences]).astype(int)]
