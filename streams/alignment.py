"""The sentences of a paragraph and of its translation, paired by length (Gale and Church 1993)."""

import math
from collections.abc import Sequence
from itertools import accumulate

# How often so many sentences are translated by so many. None is ever left without a partner.
_PRIORS = {(1, 1): 0.92, (1, 2): 0.03, (2, 2): 4e-3, (1, 3): 2e-3, (2, 3): 5e-4, (1, 4): 3e-4}
_COSTS = {step: -math.log(p) for shape, p in _PRIORS.items() for step in (shape, shape[::-1])}
_VARIANCE = 6.8  # of the difference in length, for each character
_DRIFT = 1000  # characters that one side may get ahead; it keeps long paragraphs quick


def align(ones: Sequence[str], others: Sequence[str]) -> list[tuple[str, str]]:
    """Keeps all the text, in order. Sentences carry the space after them."""
    here, there = ([0, *accumulate(map(len, side))] for side in (ones, others))
    scale = here[-1] / there[-1]
    # For each count of sentences used on one side, then on the other: the cost, and the last step.
    best: list[dict[int, tuple[float, int, int]]] = [{} for _ in here]
    best[0][0] = (0, 0, 0)
    for i, reached in enumerate(best):
        for j, (cost, _, _) in reached.items():
            for (a, b), rarity in _COSTS.items():
                k, m = i + a, j + b
                if k < len(here) and m < len(there) and abs(here[k] - there[m] * scale) < _DRIFT:
                    misfit = _misfit(here[k] - here[i], (there[m] - there[j]) * scale)
                    if cost + rarity + misfit < best[k].get(m, (math.inf,))[0]:
                        best[k][m] = (cost + rarity + misfit, i, j)
    pairs, k, m = [], len(ones), len(others)
    while k:
        _, i, j = best[k].get(m, (0, 0, 0))  # with no way through, the paragraph stays whole
        pairs.append(("".join(ones[i:k]).strip(), "".join(others[j:m]).strip()))
        k, m = i, j
    return pairs[::-1]


def _misfit(one: float, other: float) -> float:
    deviation = abs(one - other) / math.sqrt(_VARIANCE * (one + other) / 2)
    return -math.log(max(math.erfc(deviation / math.sqrt(2)), 1e-300))
