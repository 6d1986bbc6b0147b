"""Where the frozen and the adapted output differ from the reference, and from each other."""

import re
from collections import Counter

from rapidfuzz.distance import LCSseq

# Each with the space after it. Chinese and Japanese have none, so there a character is a word.
_WORD = re.compile(r"(?:[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S)\s*")
Marked = list[tuple[str, str]]  # each word with its mark, or with ""


def marked(reference: str, frozen: str, adapted: str) -> dict[str, Marked]:
    """An output's word is `wrong` if the reference lacks it, and `won` if the other one does."""
    wanted = _WORD.findall(reference)
    outputs = {"Frozen": _WORD.findall(frozen), "Adapted": _WORD.findall(adapted)}
    places = {name: _places(words, wanted) for name, words in outputs.items()}
    elsewhere = {  # the reference's words that an output lacks in their own place
        name: Counter(w.rstrip() for at, w in enumerate(wanted) if at not in own)
        for name, own in zip(places, (set(each.values()) for each in places.values()), strict=True)
    }
    in_both = set(places["Frozen"].values()) & set(places["Adapted"].values())

    def mark(name: str, index: int) -> str:
        if (place := places[name].get(index)) is not None:
            return "" if place in in_both else "won"
        word = outputs[name][index].rstrip()
        elsewhere[name][word] -= 1
        return "wrong" if elsewhere[name][word] < 0 else ""

    return {
        name: [(word, mark(name, index)) for index, word in enumerate(words)]
        for name, words in outputs.items()
    }


def _places(words: list[str], wanted: list[str]) -> dict[int, int]:
    """For each word that the reference has too, its place there."""
    bare = ([word.rstrip() for word in text] for text in (words, wanted))
    blocks = LCSseq.opcodes(*bare).as_matching_blocks()
    return {block.a + i: block.b + i for block in blocks for i in range(block.size)}
