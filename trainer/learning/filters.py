"""Pairs that are plainly wrong. Each is judged by itself, and by what came before it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from trainer.forced import ForcedPass, read
from trainer.learning.state import LearnerState
from trainer.memory.store import Entry, words
from trainer.memory.view import MemoryView
from trainer.model import Model, Pair

SUSPECT_LOSS = 2.0  # per token; below it, the model all but agrees with the pair
TIMES_USUAL = 1.5  # a model that is always at a loss can't tell
RUN, RUN_DOUBTS = 30, 4  # with this many doubts among the last so many pairs
IDIOM = 4  # words and marks; so short a target may rightly owe nothing to its source


class Bars(NamedTuple):
    helped_below: float  # a sound pair's loss, as a share of its target's with no source
    swapped_below: float  # a swapped pair's loss backwards, as a share of its own


USUAL, STRICT = Bars(1, 0.6), Bars(0.5, 1)


class Findings(NamedTuple):
    doubts: list[str | None]
    runs: list[int]  # the pairs at which a run of wrong ones shows
    median: float  # the loss that was usual before them


def plain_doubt(model: Model, source: str, target: str) -> str | None:
    """What shows without the model's opinion."""
    # Names, numbers and titles are rightly copied.
    if source.split() == target.split() and sum(word.islower() for word in source.split()) >= 4:
        return "the target is a copy of the source"
    if is_wild(model, source, target, 3):
        return f"wild length ratio: {len(source)} characters, translated by {len(target)}"
    return None


def is_wild(model: Model, source: str, target: str, ratio: int) -> bool:
    sizes = len(model.split_source(source)), len(model.split_target(target))
    return max(sizes) > ratio * (min(sizes) + 3)


def mean_loss(reading: ForcedPass | None) -> float:
    return float(reading.losses.mean()) if reading else 0


def doubts(
    model: Model, pairs: Sequence[Pair], losses: Sequence[float], standing: LearnerState
) -> Findings:
    """For the pairs that come next. Notes what it found in the standing."""
    median = standing.losses.quantile(0.5, otherwise=0)
    found = [plain_doubt(model, *pair) for pair in pairs]

    def examine(suspects: list[int], bars: Bars) -> None:
        chosen = {i: (pairs[i], losses[i]) for i in suspects if not found[i]}
        for i, doubt in _examined(model, chosen, bars, median).items():
            found[i] = doubt

    idiom = [len(words(target)) <= IDIOM for _, target in pairs]
    floor = max(SUSPECT_LOSS, TIMES_USUAL * median)
    examine([i for i, loss in enumerate(losses) if loss > floor and not idiom[i]], USUAL)
    # Wrong pairs come in runs, as from a file that is off by a line. A pair there must earn trust.
    flags = standing.doubted + [bool(doubt) for doubt in found]
    ends = range(len(standing.doubted), len(flags) + 1)
    in_a_run = [sum(flags[max(0, end - RUN) : end]) >= RUN_DOUBTS for end in ends]
    examine([i for i, loss in enumerate(losses) if in_a_run[i] and loss > median], STRICT)
    standing.doubted = flags[-RUN:]
    standing.losses.extend([x for x, doubt in zip(losses, found, strict=True) if x and not doubt])
    return Findings(found, [i for i in range(len(pairs)) if in_a_run[i + 1] > in_a_run[i]], median)


def first_of_a_run(model: Model, past: MemoryView, shown_by: int, median: float) -> list[Entry]:
    """The wrong pairs that got in before the run showed."""
    entries = past.between(0, shown_by + 1).lessons(shown_by - RUN, shown_by)
    pairs = [(entry.source, entry.target) for entry in entries]
    losses = map(mean_loss, read(model, pairs))
    suspects = {i: (pairs[i], loss) for i, loss in enumerate(losses) if loss > median}
    return [entries[i] for i in _examined(model, suspects, STRICT, median)]


def _examined(
    model: Model, suspects: dict[int, tuple[Pair, float]], bars: Bars, median: float
) -> dict[int, str]:
    """The doubts among some pairs, each given with its loss."""
    trials = [trial for pair, _ in suspects.values() for trial in (pair[::-1], (".", pair[1]))]
    tried = [mean_loss(reading) or math.inf for reading in read(model, trials)]
    found = {}
    for i, backwards, unaided in zip(suspects, tried[::2], tried[1::2], strict=True):
        loss = suspects[i][1]
        if backwards < bars.swapped_below * loss:
            found[i] = "the languages are swapped"
        elif median and loss > bars.helped_below * unaided:
            found[i] = "the target does not translate the source"
    return found
