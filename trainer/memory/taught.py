"""Terms that were corrected in the same way twice, and kept so since.

The mixer has learned that old habits mostly return. But whoever corrects a term twice expects it
from then on, so it is obeyed as the glossary is.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise, product, takewhile

import numpy as np

from streams.words import content_words, words
from trainer.forced import read
from trainer.memory import patience
from trainer.memory.differences import Tokens
from trainer.memory.index import Sentence
from trainer.memory.keys import Keys
from trainer.memory.view import precedence
from trainer.model import Model
from trainer.text.vocabulary import unaccented

STRAYS = 1  # recalled sentences that may have the new wording without the term
LONGEST, MOST_TRIALS = 4, 8  # words in a wording; pairings of a phrase and a wording
EXPLAINED = 1.0  # nats by which a term must make its corrections likelier
ASKED, MOST_KEPT = 2, 20_000  # uses of a phrase that the base may have to translate; in all
SURPRISING = 0.5  # nats of loss, on some token of a word that the model may not have written
STEM = 5  # letters
Stems = frozenset[str]
StemsOf = Callable[[Sentence], Stems]
_WORD = re.compile(r"\w+(?:-\w+)*")


class TaughtTerms:
    """By the base model, so that what was taught does not fade as the weights change."""

    def __init__(self, base: Model, keys: Keys) -> None:
        self._base, self._keys = base, keys
        self._translated: dict[str, str] = {}

    def __call__(
        self, source: str, output: str, recalled: Sequence[Sentence]
    ) -> dict[str, list[str]]:
        """The source's terms for which the output repeats what was corrected."""
        newest = sorted(recalled, key=precedence, reverse=True)
        if sum(each.pair.live for each in newest) < 2:
            return {}
        by_corrections, terms, said = defaultdict(list), {}, _stems(output)
        shown = partial(self._shown, patience.begin(ASKED))
        surprising = cache(self._surprising)  # many phrases have the same uses
        for phrase in _phrases(source):
            if corrections := self._corrections(phrase, said, newest, shown, surprising):
                by_corrections[corrections].append(phrase)
        for (uses, new), phrases in by_corrections.items():
            one, other = map(shown, uses)
            repeated = (said & one & other) - _stems(uses[0].target) - _stems(uses[1].target)
            trials = list(product(phrases, _wordings(new, one | other, uses)))[:MOST_TRIALS]
            if repeated and trials:
                gain, (phrase, wording) = max(zip(self._gains(uses, trials), trials, strict=True))
                if gain > EXPLAINED:
                    terms[phrase] = [wording]
        return terms

    def _corrections(
        self, phrase: str, said: Stems, newest: list[Sentence], shown: StemsOf, surprising: StemsOf
    ) -> tuple[tuple[Sentence, ...], Stems] | None:
        """Two uses that brought in words which every use since has kept, and those words."""
        uses = [each for each in newest if phrase in _phrases(each.source)]
        live = list(takewhile(lambda each: each.pair.live, uses))
        if len(live) < 2:
            return None
        others = [_stems(each.target) for each in newest if phrase not in _phrases(each.source)]
        shared = _stems(live[0].target) & _stems(live[1].target) - said
        new = frozenset(stem for stem in shared if sum(stem in each for each in others) <= STRAYS)
        suspects = []
        unknown = 0  # uses for which the model must be asked what was shown, which takes time
        for use in live:
            unknown += not use.pair.shown
            new &= _stems(use.target)
            if new and (use.pair.shown or (unknown <= ASKED and new & surprising(use))):
                suspects.append((use, new))
        found: list[Sentence] = []
        for use, new in suspects if len(suspects) >= 2 else ():
            # Later uses may only have confirmed it, once it was served.
            found += [use] * bool(new - shown(use))
            if len(found) == 2:
                return tuple(found), new - shown(found[0]) - shown(found[1])
        return None

    def _surprising(self, use: Sentence) -> Stems:
        """The words that may be corrections. Its keys tell that far sooner than a translation."""
        rows, tokens = self._keys.of([use]).get(use), Tokens(self._keys.reader, use.target)
        if rows is None or len(rows) != len(tokens.ids):
            return _stems(use.target)
        return _stems(" ".join(tokens.words_at(rows["loss"] > SURPRISING)))

    def _shown(self, has_time: patience.Check, use: Sentence) -> Stems:
        """What its translator started from or, if that is not known, would have."""
        if known := use.pair.shown or self._translated.get(use.source):
            return _stems(known)
        if not has_time():
            return _stems(use.target)  # and so it counts as no correction, for now
        if len(self._translated) >= MOST_KEPT:
            self._translated = {}
        (output,) = self._base.translate([use.source])
        self._translated[use.source] = output
        return _stems(output)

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
def _stems(text: str) -> Stems:
    """Of its content words, so that another form of a word is no other wording."""
    return frozenset(unaccented(word)[:STEM] for word in content_words(text))


@lru_cache(5000)
def _phrases(text: str) -> dict[str, None]:
    """Its content words, and then such pairs of words, in order."""
    content, own = content_words(text), words(text)
    pairs = (f"{a} {b}" for a, b in pairwise(own) if {a, b} <= content)
    return dict.fromkeys([*filter(content.__contains__, own), *pairs])


def _wordings(new: Stems, shown: Stems, uses: Sequence[Sentence]) -> Iterator[str]:
    """Runs of words that both targets have. Each holds a new word, and no end of it was shown."""
    target, earlier = uses[0].target, uses[1].target
    own = list(_WORD.finditer(target))
    for at, first in enumerate(own):
        for last in own[at : at + LONGEST]:
            run = target[first.start() : last.end()]
            ends_are_new = all(_stems(end[0]) - shown for end in (first, last))
            if ends_are_new and _stems(run) & new and run.lower() in earlier.lower():
                yield run if run in earlier and first.start() else run[0].lower() + run[1:]
