"""Terms that were corrected in the same way at both of their latest uses.

The mixer has learned that old habits mostly return. But whoever corrects a term twice expects it
from then on, so it is obeyed as the glossary is.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from functools import lru_cache
from itertools import pairwise, product

import numpy as np

from trainer.forced import read
from trainer.memory.index import Sentence
from trainer.memory.view import precedence
from trainer.model import Model
from trainer.text.vocabulary import unaccented
from trainer.text.words import content_words, words

STRAYS = 1  # recalled sentences that may have the new wording without the term
LONGEST, MOST_TRIALS = 4, 8  # words in a wording; pairings of a phrase and a wording
EXPLAINED = 1.0  # nats by which a term must make its corrections likelier
STEM = 5  # letters
_WORD = re.compile(r"\w+(?:-\w+)*")


class TaughtTerms:
    """By the base model, so that what was taught does not fade as the weights change."""

    def __init__(self, base: Model) -> None:
        self._base = base
        self._translated = lru_cache(20_000)(lambda source: base.translate([source])[0])

    def __call__(
        self, source: str, output: str, recalled: Sequence[Sentence]
    ) -> dict[str, list[str]]:
        """The source's terms for which the output repeats what was corrected."""
        if sum(each.pair.live for each in recalled) < 2:
            return {}
        newest = sorted(recalled, key=precedence, reverse=True)
        phrases = {each: _phrases(each.source) for each in newest}
        targets = {each: _stems(each.target) for each in newest}
        by_uses, terms, said = defaultdict(list), {}, _stems(output)
        for phrase in _phrases(source):
            latest = tuple(each for each in newest if phrase in phrases[each])[:2]
            if len(latest) == 2 and all(each.pair.live for each in latest):
                by_uses[latest].append(phrase)
        for uses, own in by_uses.items():
            first, second = (targets[each] for each in uses)
            others = [targets[each] for each in newest if phrases[each].keys().isdisjoint(own)]
            new = {w for w in first & second - said if sum(w in each for each in others) <= STRAYS}
            if not new:
                continue
            one, other = (_stems(u.pair.shown or self._translated(u.source)) for u in uses)
            repeated = (said & one & other) - first - second
            trials = list(product(own, _wordings(new - one - other, one | other, uses)))
            if repeated and (trials := trials[:MOST_TRIALS]):
                gain, (phrase, wording) = max(zip(self._gains(uses, trials), trials, strict=True))
                if gain > EXPLAINED:
                    terms[phrase] = [wording]
        return terms

    def _gains(self, uses: Sequence[Sentence], trials: list[tuple[str, str]]) -> list[float]:
        """A model copies a wording that is put into its source. In the place of the phrase that it
        translates, it makes both targets likelier than they were, and than it does beside it.
        """
        texts = [(use.source, use.target) for use in uses]
        for phrase, wording in trials:
            pattern = re.compile(rf"(?i)\b{phrase}\b")
            for put in wording, f"{phrase} {wording}":
                texts += [(put.join(pattern.split(use.source)), use.target) for use in uses]
        passes = read(self._base, texts, rough=True)
        losses = np.array([each.losses.sum().item() if each else 0 for each in passes])
        instead, beside = losses[2:].reshape(-1, 2, 2).swapaxes(0, 1)  # each [trials, uses]
        return ((losses[:2] + beside) / 2 - instead).mean(1).tolist()


@lru_cache(5000)
def _stems(text: str) -> frozenset[str]:
    """Of its content words, so that another form of a word is no other wording."""
    return frozenset(unaccented(word)[:STEM] for word in content_words(text))


@lru_cache(5000)
def _phrases(text: str) -> dict[str, None]:
    """Its content words, and then such pairs of words, in order."""
    content, own = content_words(text), words(text)
    pairs = (f"{a} {b}" for a, b in pairwise(own) if {a, b} <= content)
    return dict.fromkeys([*filter(content.__contains__, own), *pairs])


def _wordings(new: Set[str], shown: Set[str], uses: Sequence[Sentence]) -> Iterator[str]:
    """Runs of words that both targets have. Each holds a new word, and no end of it was shown."""
    target, earlier = uses[0].target, uses[1].target
    own = list(_WORD.finditer(target))
    for at, first in enumerate(own):
        for last in own[at : at + LONGEST]:
            run = target[first.start() : last.end()]
            ends_are_new = all(_stems(end[0]) - shown for end in (first, last))
            if ends_are_new and _stems(run) & new and run.lower() in earlier.lower():
                yield run if run in earlier and first.start() else run[0].lower() + run[1:]
