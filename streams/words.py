"""Words and runs of words, as the memory and the term counts see them."""

import re
from functools import lru_cache

Gram = tuple[str, ...]
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\S")


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


@lru_cache(5000)
def content_words(text: str) -> frozenset[str]:
    """Roughly, and in any language: the little ones are grammar."""
    return frozenset(word for word in words(text) if len(word) > 3 and word.isalpha())


def grams(text: str) -> list[Gram]:
    """Each word, and each run of two or three, once."""
    found = words(text)
    spans = ((start, n) for n in (1, 2, 3) for start in range(len(found) - n + 1))
    return list(dict.fromkeys(tuple(found[start : start + n]) for start, n in spans))
