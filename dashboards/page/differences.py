"""Where the frozen and the adapted output differ from the reference, and from each other."""

import re

from rapidfuzz.distance import LCSseq

# Each with the space after it. Chinese and Japanese have none, so there a character is a word.
_WORD = re.compile(r"(?:[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S)\s*")
Marked = list[tuple[str, str]]  # each word with its mark, or with ""


def marked(reference: str, frozen: str, adapted: str) -> dict[str, Marked]:
    """An output's word is `wrong` if the reference lacks it, and `won` if the other one does."""
    wanted = _WORD.findall(reference)
    outputs = {"Frozen": _WORD.findall(frozen), "Adapted": _WORD.findall(adapted)}
    places = {name: _places(words, wanted) for name, words in outputs.items()}
    in_both = set(places["Frozen"].values()) & set(places["Adapted"].values())

    def mark(place: int | None) -> str:
        return "wrong" if place is None else "" if place in in_both else "won"

    return {
        name: [(word, mark(places[name].get(index))) for index, word in enumerate(words)]
        for name, words in outputs.items()
    }


def _places(words: list[str], wanted: list[str]) -> dict[int, int]:
    """For each word that the reference has too, its place there."""
    bare = ([word.rstrip() for word in text] for text in (words, wanted))
    blocks = LCSseq.opcodes(*bare).as_matching_blocks()
    return {block.a + i: block.b + i for block in blocks for i in range(block.size)}
