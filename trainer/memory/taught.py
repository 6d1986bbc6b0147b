"""Terms that were corrected in the same way at both of their latest uses.

The mixer has learned that old habits mostly return. But whoever corrects a term twice expects it
from then on, so it is obeyed as the glossary is.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np

from trainer.forced import read
from trainer.memory.differences import Tokens
from trainer.memory.index import Sentence
from trainer.memory.keys import Keys
from trainer.memory.view import precedence
from trainer.model import Model
from trainer.text.glossary import Use, holds

SURPRISE = [2.0]  # nats; a less unlikely wording is one of the usual ones, and no decision
EXPLAINED = 0.5  # nats by which a term must make both targets likelier
FOR_EACH_WORD = 0.85
STRAYS = 1  # recalled sentences that may have the wording without the term
LONGEST, MOST_TRIALS = 4, 8  # words in a wording; pairings that are tried
_WORD = re.compile(r"\w+(?:-\w+)*")


def taught(
    base: Model, keys: Keys, source: str, output: str, recalled: Sequence[Sentence]
) -> dict[str, list[str]]:
    """The source's terms whose new wording the output lacks."""
    newest = sorted(recalled, key=precedence, reverse=True)
    phrases = {each: _phrases(each.source) for each in newest}
    wordings = {each: {*_WORD.findall(each.target.lower())} for each in newest}
    by_uses, terms = defaultdict(list), {}
    for phrase in _phrases(source):
        latest = tuple(each for each in newest if phrase in phrases[each])[:2]
        if len(latest) == 2 and not latest[1].pair.imported:
            by_uses[latest].append(phrase)
    for latest, own in by_uses.items():
        others = [wordings[each] for each in newest if phrases[each].keys().isdisjoint(own)]
        shared = wordings[latest[0]] & wordings[latest[1]]
        peculiar = sorted(word for word in shared if sum(word in each for each in others) <= STRAYS)
        runs = (run for word in peculiar for run in _around(word, latest))
        lacking = [run for run in dict.fromkeys(runs) if not _has(output, run)]
        surprises = zip(_surprises(keys, latest, lacking), lacking, strict=True)
        unlikely = [run for surprise, run in sorted(surprises)[::-1] if surprise > SURPRISE[0]]
        if trials := [(phrase, run) for run in unlikely for phrase in own][:MOST_TRIALS]:
            gain, (phrase, wording) = max(zip(_gains(base, latest, trials), trials, strict=True))
            if gain > EXPLAINED:
                terms[phrase] = [wording]
                LOG.append((source, phrase, wording, gain, _surprises(keys, latest, [wording])[0]))
    return terms


LOG = []


def _has(output: str, wording: str) -> bool:
    return holds(output, Use(0, 0, "", (wording,), plural=False))


def _phrases(text: str) -> dict[str, None]:
    """Its words and then its pairs of words, in order, but for the little ones."""
    own = [word if len(word) > 3 and word.isalpha() else "" for word in _WORD.findall(text.lower())]
    return dict.fromkeys([*filter(None, own), *(f"{a} {b}" for a, b in pairwise(own) if a and b)])


def _surprises(keys: Keys, uses: Sequence[Sentence], wordings: list[str]) -> list[float]:
    """The model's loss on each one's least likely word, in the use where that is less."""
    by_word: list[dict[str, float]] = []
    for use, rows in zip(uses, keys.of(uses), strict=True) if wordings else ():
        tokens = Tokens(keys.reader, use.target)
        losses = np.bincount(tokens.word_of, rows["loss"]) if len(rows) else ()
        pairs = zip(tokens.words, losses, strict=False)
        by_word.append({word: loss for text, loss in pairs for word in _WORD.findall(text)})
    return [
        max(min(each.get(word, 0) for each in by_word) for word in _WORD.findall(wording.lower()))
        for wording in wordings
    ]


def _around(word: str, uses: Sequence[Sentence]) -> Iterator[str]:
    """The runs of words that hold it in both targets, as the later one has them."""
    target, earlier = uses[0].target, uses[1].target
    own = list(_WORD.finditer(target))
    at = [each[0].lower() for each in own].index(word)
    for first, last in product(own[max(at - LONGEST + 1, 0) : at + 1], own[at : at + LONGEST]):
        run = target[first.start() : last.end()]
        whole = all(len(edge[0]) > 3 or edge is own[at] for edge in (first, last))
        if whole and run.lower() in earlier.lower():
            yield run if run in earlier and first.start() else run[0].lower() + run[1:]


def _gains(base: Model, uses: Sequence[Sentence], trials: list[tuple[str, str]]) -> list[float]:
    """A model copies a wording that is put into its source. In the place of the phrase that it
    translates, it makes both targets likelier than they were, and than it does beside it.
    """
    texts = [(use.source, use.target) for use in uses]
    for phrase, wording in trials:
        pattern = re.compile(rf"(?i)\b{phrase}\b")
        for put in wording, f"{phrase} {wording}":
            texts += [(put.join(pattern.split(use.source)), use.target) for use in uses]
    losses = np.array([p.losses.sum().item() if p else 0 for p in read(base, texts, rough=True)])
    instead, beside = losses[2:].reshape(-1, 2, 2).swapaxes(0, 1)  # each [trials, uses]
    gains = ((losses[:2] + beside) / 2 - instead).min(1)
    # Of two wordings that explain about as much, the longer has taken a neighbour along.
    return [
        gain * FOR_EACH_WORD ** w.count(" ") for gain, (_, w) in zip(gains, trials, strict=True)
    ]
