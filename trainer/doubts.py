"""Pairs that are plainly wrong. Each is judged alone, against what was usual before it."""

import math
from collections.abc import Sequence

from trainer.memory.store import words
from trainer.reading import Reading, read
from trainer.standing import Recent
from trainer.translator import Pair, Translator

SUSPECT_LOSS = 2.0  # per token; below it, the model all but agrees with the pair
TIMES_USUAL = 1.5  # a model that is always at a loss can't tell
BETTER_REVERSED = 0.6
IDIOM = 4  # words and marks; so short a target may rightly owe nothing to its source


def plain_doubt(translator: Translator, source: str, target: str) -> str | None:
    """What shows without the model's opinion."""
    # Names, numbers and titles are rightly copied.
    if source.split() == target.split() and sum(word.islower() for word in source.split()) >= 4:
        return "the target is a copy of the source"
    if is_wild(translator, source, target, 3):
        return f"wild length ratio: {len(source)} characters, translated by {len(target)}"
    return None


def is_wild(translator: Translator, source: str, target: str, ratio: int) -> bool:
    sizes = len(translator.split_source(source)), len(translator.split_target(target))
    return max(sizes) > ratio * (min(sizes) + 3)


def mean_loss(reading: Reading | None) -> float:
    return float(reading.losses.mean()) if reading else 0


def doubts(
    translator: Translator, pairs: Sequence[Pair], losses: Sequence[float], usual: Recent
) -> list[str | None]:
    found = [plain_doubt(translator, *pair) for pair in pairs]
    median = usual.quantile(0.5)
    floor = max(SUSPECT_LOSS, TIMES_USUAL * (median or 0))
    suspects = [i for i, loss in enumerate(losses) if loss > floor and not found[i]]
    trials = [pair for i in suspects for pair in (pairs[i][::-1], (".", pairs[i][1]))]
    tried = [mean_loss(reading) or math.inf for reading in read(translator, trials)]
    for i, backwards, unaided in zip(suspects, tried[::2], tried[1::2], strict=True):
        if backwards < BETTER_REVERSED * losses[i]:
            found[i] = "the languages are swapped"
        elif median is not None and unaided < losses[i] and len(words(pairs[i][1])) > IDIOM:
            found[i] = "the target does not translate the source"
    return found
