"""Pairs that are plainly wrong. Each is judged by itself, and by what came before it."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from streams.view import Pair
from streams.words import words
from trainer.forced import ForcedPass, read
from trainer.learning.state import LearnerState
from trainer.memory.index import Sentence, training_pairs
from trainer.memory.view import MemoryView
from trainer.model import Model

Texts = tuple[str, str]
SUSPECT_LOSS = 2.0  # per token; below it, the model all but agrees with the pair
TIMES_USUAL = 1.5  # a model that is always at a loss can't tell
RUN, RUN_DOUBTS = 30, 4  # with this many doubts among the last so many pairs
IDIOM = 4  # words and marks; so short a target may rightly owe nothing to its source


class Bars(NamedTuple):
    helped_below: float  # a right pair's loss, as a share of its target's with no source
    swapped_below: float  # a swapped pair's loss backwards, as a share of its own


USUAL, STRICT = Bars(1, 0.6), Bars(0.5, 1)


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


def mean_losses(
    pairs: Sequence[Pair], sentences: Sequence[Sentence], passes: Sequence[ForcedPass | None]
) -> list[float]:
    """Per token, for each pair, from the passes over its sentences. 0 where none could be read."""
    losses: dict[int, list[float]] = {pair.ordinal: [] for pair in pairs}
    for sentence, forced in zip(sentences, passes, strict=True):
        losses[sentence.pair.ordinal] += forced.losses.tolist() if forced else []
    return [fmean(each or [0]) for each in losses.values()]


def sift(
    model: Model, pairs: list[Pair], losses: list[float], memory: MemoryView, state: LearnerState
) -> list[str | None]:
    """Any doubt about each of the pairs that come next. Sets those aside in the state."""
    median, texts = (
        state.losses.quantile(0.5, otherwise=0),
        [texts_of(model, pair) for pair in pairs],
    )
    found = [plain_doubt(model, *each) for each in texts]

    def examine(suspects: list[int], bars: Bars) -> None:
        chosen = {i: (texts[i], losses[i]) for i in suspects if not found[i]}
        for i, doubt in _examined(model, chosen, bars, median).items():
            found[i] = doubt

    idiom = [len(words(target)) <= IDIOM for _, target in texts]
    floor = max(SUSPECT_LOSS, TIMES_USUAL * median)
    examine([i for i, loss in enumerate(losses) if loss > floor and not idiom[i]], USUAL)
    # Wrong pairs come in runs, as from a file that is off by a line. A pair there must earn trust.
    flags = state.doubted + [bool(doubt) for doubt in found]
    ends = range(len(state.doubted), len(flags) + 1)
    in_a_run = [sum(flags[max(0, end - RUN) : end]) >= RUN_DOUBTS for end in ends]
    examine([i for i, loss in enumerate(losses) if in_a_run[i] and loss > median], STRICT)
    state.doubted = flags[-RUN:]
    state.losses.extend([x for x, doubt in zip(losses, found, strict=True) if x and not doubt])
    for i, (ordinal, *_) in enumerate(pairs):
        if found[i]:
            state.set_aside[ordinal] = ordinal
        run_shows = in_a_run[i + 1] > in_a_run[i]
        if run_shows and (early := _first_of_a_run(model, memory, ordinal, median)):
            state.set_aside |= {pair.ordinal: ordinal for pair in early}
            ids = ", ".join(pair.id for pair in early)
            found[i] = f"{found[i]}; a run of wrong pairs, which also sets aside {ids}"
    return found


def _first_of_a_run(model: Model, memory: MemoryView, shown_by: int, median: float) -> list[Pair]:
    """The wrong pairs that got in before the run showed."""
    pairs = memory.before(shown_by + 1).accepted(shown_by - RUN, shown_by)
    texts = [texts_of(model, pair) for pair in pairs]
    losses = _read(model, texts)
    suspects = {i: (texts[i], loss) for i, loss in enumerate(losses) if median < loss < math.inf}
    return [pairs[i] for i in _examined(model, suspects, STRICT, median)]


def texts_of(model: Model, pair: Pair) -> Texts:
    learned = training_pairs([pair], model.reader)
    return " ".join(source for source, _ in learned), " ".join(target for _, target in learned)


def _read(model: Model, pairs: list[Texts]) -> list[float]:
    return [float(each.losses.mean()) if each else math.inf for each in read(model, pairs)]


def _examined(
    model: Model, suspects: dict[int, tuple[Texts, float]], bars: Bars, median: float
) -> dict[int, str]:
    """The doubts among some pairs, each given with its loss."""
    trials = [trial for pair, _ in suspects.values() for trial in (pair[::-1], (".", pair[1]))]
    tried = _read(model, trials)
    found = {}
    for i, backwards, unaided in zip(suspects, tried[::2], tried[1::2], strict=True):
        loss = suspects[i][1]
        if backwards < bars.swapped_below * loss:
            found[i] = "the languages are swapped"
        elif median and loss > bars.helped_below * unaided:
            found[i] = "the target does not translate the source"
    return found
