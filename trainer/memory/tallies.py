"""What a source's recalled sentences say of each target token, wherever it stands in them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from streams.words import Gram, grams
from trainer.memory.recall import Match

TALLIES = 8


@lru_cache(2000)
def _grams(text: str) -> frozenset[Gram]:
    return frozenset(grams(text))


def tally(
    source: str,
    matches: Sequence[Match],
    sentences: NDArray[np.int64],
    labels: NDArray[np.int64],
    guesses: NDArray[np.int32],
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The sorted tokens, and [tokens, TALLIES]. The arrays give each token's match, itself,
    and the model's guess in its place, which is negative where the match has no keys.
    """
    tokens, columns = np.unique([labels, guesses], return_inverse=True)
    (chosen, guessed), keyed = columns.reshape(2, len(labels)), guesses >= 0
    wrong = keyed & (labels != guesses)
    holds, corrects = marks = np.zeros((2, len(matches), len(tokens)), "f4")
    holds[sentences, chosen] = corrects[sentences[wrong], chosen[wrong]] = 1
    # Phrases that the same sentences share say the same, so one row will do for them all.
    theirs = [_grams(match.sentence.source) for match in matches]
    shared = {tuple(gram in each for each in theirs) for gram in _grams(source)}
    shares = np.array([(False,) * len(matches), *shared], "f4")  # [phrases, matches]
    uses, holders = shares.sum(1, keepdims=True), holds.sum(0)
    # In torch, since NumPy's own threads would fight with torch's for the cores.
    both, corrected = (torch.from_numpy(shares) @ torch.from_numpy(marks)).numpy()
    elsewhere = (holders - both + 0.25) / (len(matches) - uses + 1)
    times, times_keyed, times_guessed, overruled = (
        np.bincount(each, minlength=len(tokens))
        for each in (chosen, chosen[keyed], guessed, guessed[wrong])
    )
    ages, overlaps = np.array([match.features[:2] for match in matches], "f4").reshape(-1, 2).T
    tallies = [
        # How closely it goes with some phrase of the source, by three measures.
        2 * (both / (uses + 1) - elsewhere).max(0),
        4 * (both / (uses + holders + 1)).max(0),
        2 * (corrected / (uses + 1) * both / (holders + 0.5)).max(0),
        np.log1p(times) / 2,
        np.log((times_keyed + 0.5) / (times_guessed + 0.5)),
        np.log1p(overruled),
        np.log1p(4 * np.exp(-2 * ages) @ holds),
        (holds * overlaps[:, None]).max(0, initial=0),
    ]
    return tokens, np.stack(tallies, 1, dtype="f4")
