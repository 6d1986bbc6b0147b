"""sacrebleu's TER counts, several times faster.

sacrebleu rates each candidate shift with a banded edit distance in Python. The unbanded distance,
which RapidFuzz computes in C++, is never larger; so if the best shift by it has the same banded
distance, it is sacrebleu's best too. Otherwise that round is repeated sacrebleu's way.
"""

from typing import Any

from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import lib_ter


def edits(hypothesis: list[str], reference: list[str]) -> int:
    if not reference or hypothesis == reference:
        return len(hypothesis) - len(reference)
    numbers: dict[str, int] = {}
    words: Any = [numbers.setdefault(word, len(numbers)) for word in hypothesis]
    wanted: Any = [numbers.setdefault(word, len(numbers)) for word in reference]
    banded = lib_ter.BeamEditDistance(wanted)

    def quick(candidate: Any) -> tuple[int, str]:
        # Only the words as they stand need a trace.
        return current if candidate is words else (Levenshtein.distance(candidate, wanted), "")

    current, shifts, tried = banded(words), 0, 0
    while True:
        gain, shifted, now_tried = lib_ter._shift(words, wanted, quick, tried)
        if gain > 0 and (after := banded(shifted))[0] != current[0] - gain:
            gain, shifted, now_tried = lib_ter._shift(words, wanted, banded, tried)
            after = banded(shifted)
        if gain <= 0 or now_tried >= lib_ter._MAX_SHIFT_CANDIDATES:
            return shifts + current[0]
        words, current, shifts, tried = shifted, after, shifts + 1, now_tried
