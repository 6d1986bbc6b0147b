"""How many n-grams outputs share with their references, for many pairs at once."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy import ndarray


def of_characters(texts: Sequence[str], orders: int) -> tuple[ndarray, ndarray]:
    symbols = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    return _count(symbols, np.array([len(text) for text in texts]), orders)


def of_words(texts: Sequence[list[str]], orders: int) -> tuple[ndarray, ndarray]:
    words = list(chain.from_iterable(texts))
    numbers = {word: number for number, word in enumerate(set(words))}
    symbols = np.array([numbers[word] for word in words], np.uint32)
    return _count(symbols, np.array([len(text) for text in texts]), orders)


def _count(symbols: ndarray, lengths: ndarray, orders: int) -> tuple[ndarray, ndarray]:
    """The texts alternate: an output, then its reference.

    Gives each text's n-grams, (pairs, 2, orders), and each pair's shared ones, (pairs, orders).
    """
    pairs = len(lengths) // 2
    text = np.repeat(np.arange(len(lengths)), lengths)
    ends = lengths.cumsum()[text]
    shared = np.zeros((pairs, orders), np.int64)
    # Where the n-grams start that may yet be shared. Equal ones of one pair have the same kind.
    starts, kinds, pair_of_kind = np.arange(len(symbols)), text >> 1, np.arange(pairs)
    for order in range(orders):
        keys, kinds = np.unique(kinds << 32 | symbols[starts + order], return_inverse=True)
        pair_of_kind = pair_of_kind[keys >> 32]
        sides = np.bincount(kinds << 1 | text[starts] & 1, minlength=2 * len(keys))
        in_both = np.minimum(sides[::2], sides[1::2])
        shared[:, order] = np.bincount(pair_of_kind, in_both, pairs)
        go_on = (in_both[kinds] > 0) & (starts + order + 1 < ends[starts])
        starts, kinds = starts[go_on], kinds[go_on]
    return np.maximum(lengths.reshape(-1, 2, 1) - np.arange(orders), 0), shared
