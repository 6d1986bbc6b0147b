"""Keeps a near-repeat from speaking for the source words in which the new sentence differs.

Nothing here is learned, so no stream can train it away.

The test is contrastive. Take the new source, and put one difference back as the recalled source
had it. A faithful output is then far less likely. One that only copies the recalled target is not.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from streams.words import content_words, words
from trainer.forced import ForcedPass, read
from trainer.memory.index import Sentence
from trainer.memory.keys import Rows
from trainer.memory.recall import Match
from trainer.model import Model

NEAR, SHORT = 0.6, 3  # share of words in common; words in a source, of which half will do
SPARE = 2  # words by which a translation may be longer than the phrase that it translates
MOST_DIFFERENCES = 4  # that are tested apart, at one forced pass each
# In nats: support for a difference that needs no second opinion; support that is mere noise; and
# how much likelier the recalled source must make a word for that word to be its own.
CLEAR, FAINT, STALE = 6.0, 2.0, 1.5
# The share of the second opinion's support that an output needs in other words, and in the same.
IN_OTHER_WORDS, IN_THE_SAME = 0.7, 0.3
LOCATED = 1.0  # nats by which it must make some word likelier, to show where its own words lie
TELLING = 0.4  # share of the best token's support from which a word tells the difference

_IN_A_WORD = re.compile(r"[\w'’]")
_FIGURE = re.compile(r"\d+")
_QUANTITY = re.compile(r"(\d+(?:[.,]\d+)*)\s*\S*")  # a figure and its unit
_SPACED_WORD = re.compile(r"\s*(?:[^\W\u3040-\u9fff]+(?:[.,]\w+)*|\S)")
Nats = NDArray[np.float32]  # for each token of an output


def is_near(source: str, match: Match) -> bool:
    return match.similarity >= NEAR or (match.similarity >= 0.5 and len(words(source)) <= SHORT)


def overreaches(source: str, output: str, recalled: Sentence) -> bool:
    """Whether the output copies a longer run of its target than the sources have in common."""
    most = len(content_words(source) & content_words(recalled.source)) + SPARE
    if len(content_words(output) & content_words(recalled.target)) <= most:
        return False
    said = words(output)
    start, _, size = SequenceMatcher(None, said, words(recalled.target), False).find_longest_match()
    return len(content_words(" ".join(said[start : start + size]))) > most


class Tokens:
    """A translation's pieces with its end, and the word to which each belongs."""

    def __init__(self, model: Model, text: str) -> None:
        self.pieces = model.split_target(text)
        self.ids = model.target.frame(self.pieces)[len(model.target.prefix) :]
        # Tokenisers mark words in many ways, but all can say what text a piece adds.
        join = model.target.segmenter.join
        added = [join(self.pieces[:1])] + [
            join([a, b]).removeprefix(join([a]).rstrip()) for a, b in pairwise(self.pieces)
        ]
        del added[len(self.pieces) :]
        self.blank = np.array([not part.strip() for part in added] + [False])  # a lone space
        self.words: list[str] = []
        word_of = []
        for part in added:
            last = self.words[-1] if self.words else "."
            goes_on = not last or (last[-1].isalnum() and _IN_A_WORD.match(part))
            self.words.append((self.words.pop() if goes_on else "") + part.strip().lower())
            word_of.append(len(self.words) - 1)
        self.word_of = np.array([*word_of, len(self.words)])
        self.words.append("")  # the end

    def whole(self, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Marks every token of a word that has a marked one."""
        return np.isin(self.word_of, self.word_of[marked])

    def words_at(self, marked: NDArray[np.bool_]) -> set[str]:
        return {self.words[word] for word in self.word_of[marked]}

    def start_of(self, at: int) -> int:
        """The first token of the word that holds this one."""
        return int(np.searchsorted(self.word_of, self.word_of[at]))

    def begins_word(self, at: int) -> bool:
        return bool(self.blank[self.start_of(at) : at].all())


def withheld(model: Model, source: str, sentence: Sentence, rows: Rows) -> NDArray[np.bool_]:
    """The tokens of a near-repeat's target that give figures which this source does not have.

    A translator may have converted one, as in 38 litres for 10 gallons or a month for 30 days. If
    that quantity has changed, its unit goes too, or the new figure would get the converted unit.
    """
    guesses = rows["guess"]
    if not _FIGURE.search(sentence.source + sentence.target):
        return np.zeros(len(guesses), bool)
    target = Tokens(model, sentence.target)
    own, theirs, written = map(_figures, (source, sentence.source, sentence.target))
    figures = [_figures(word) for word in target.words]
    stale = np.array([bool(each & theirs - own) for each in figures])
    quantities = {each[0] for each in _QUANTITY.finditer(source)}
    converted = (q for q in _QUANTITY.finditer(sentence.source) if _figures(q[1]) - written)
    if any(each[0] not in quantities for each in converted):
        conversions = np.array([bool(each - theirs) for each in figures])
        guessed = [bool(_FIGURE.search(model.target.pieces[guess])) for guess in guesses]
        for word in target.word_of[np.array(guessed) & (guesses != target.ids)]:
            conversions[word] |= not figures[word]  # spelled out, where the model wanted digits
        stale |= conversions
        stale[1:] |= conversions[:-1]
    return stale[target.word_of]


def _figures(text: str) -> set[str]:
    return set(_FIGURE.findall(text))


def rivals_of(source: str, output: str, near: Sequence[Sentence]) -> list[str]:
    """The source with each difference put back, from the near-repeat that the output is like."""
    if not near:
        return []
    said = words(output)
    likest = max(near, key=lambda each: Indel.normalized_similarity(said, words(each.target)))
    new, old = (_SPACED_WORD.findall(" " + text.strip()) for text in (source, likest.source))
    ours, theirs = ([word.strip().lower() for word in each] for each in (new, old))
    steps = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    differences = np.array([step[1:] for step in steps if step[0] != "equal"])
    groups = np.array_split(differences, MOST_DIFFERENCES)
    spans = ((g[0, 0], g[-1, 1], g[0, 2], g[-1, 3]) for g in groups if len(g))
    return ["".join(new[:a] + old[c:d] + new[b:]).strip() for a, b, c, d in spans]


class Contrast:
    """An output, scored under its own source and under rival ones."""

    def __init__(self, model: Model, source: str, output: str) -> None:
        self.model, self.source, self.output = model, source, output
        self._support: dict[str, Nats] = {}

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.model, self.output)

    @cached_property
    def own(self) -> ForcedPass | None:
        return read(self.model, [(self.source, self.output)])[0]

    def support(self, rival: str) -> Nats:
        """How much likelier each token is under the source. Nothing, for text too long to read."""
        if rival not in self._support:
            (other,) = read(self.model, [(rival, self.output)])
            nats = np.zeros(len(self.tokens.ids), "f4")
            if other and self.own:
                nats = (other.losses - self.own.losses).cpu().numpy()
            self._support[rival] = nats
        return self._support[rival]

    def telling(self, rival: str) -> NDArray[np.bool_]:
        """The tokens of the words that tell the source from this rival."""
        support = self.support(rival)
        return self.tokens.whole(support >= max(TELLING * support.max(), 1e-6))

    def doubted(self, rivals: Iterable[str]) -> list[str]:
        """The rivals from which it does not plainly tell its source."""
        return [r for r in rivals if (s := self.support(r)).sum() < CLEAR or s.min() < -STALE]

    def hidden(self, rivals: Iterable[str], second: Contrast) -> list[str]:
        """Those that a second opinion, made without the near-repeats, tells apart much better."""
        return [r for r in self.doubted(rivals) if self._hides(r, second)]

    def _hides(self, rival: str, second: Contrast) -> bool:
        if self.output == second.output or not (telling := second.telling(rival)).any():
            return False
        support, wanted = self.support(rival), second.support(rival).sum()
        if self.tokens.words_at(support < -STALE) - {*second.tokens.words}:
            return True
        same = second.tokens.words_at(telling) <= {*self.tokens.words}
        share = IN_THE_SAME if same else IN_OTHER_WORDS
        return bool(wanted > FAINT and support.sum() < share * wanted)

    def locates(self, rival: str) -> bool:
        """Whether it is known which words, if any, stand for what only the rival has.

        If not, a paraphrase of them may lie anywhere, so its start is not kept.
        """
        only_added = Counter(words(rival)) <= Counter(words(self.source))
        return only_added or bool(self.support(rival).min() < -LOCATED)

    def mended_start(self, rivals: Sequence[str], second: Contrast) -> str:
        """Its own words up to the first hidden difference, then the second's through the last."""
        ours, theirs = self.tokens, second.tokens
        telling = np.any([second.telling(rival) for rival in rivals], 0)
        first, last = np.flatnonzero(telling)[[0, -1]]
        # Where the memory overruled the model, the model's guess shows what the word stands for.
        guesses = self.own.view.guesses[:, 0].tolist() if self.own else ours.ids
        meant = [
            token if token in theirs.ids and guess not in theirs.ids else guess
            for token, guess in zip(ours.ids, guesses, strict=True)
        ]
        landmarks = np.where(telling | theirs.blank, -1, theirs.ids).tolist()
        kept = taken = 0
        blocks = SequenceMatcher(None, meant, landmarks, False).get_matching_blocks()
        for a, b, size in blocks if all(map(self.locates, rivals)) else ():
            for i, k in zip(range(a, a + size), range(b, min(b + size, first)), strict=False):
                if ours.begins_word(i) and theirs.begins_word(k):
                    kept, taken = ours.start_of(i), theirs.start_of(k)
        end = theirs.word_of[last] + bool(_FIGURE.search(theirs.words[theirs.word_of[last]]))
        pieces = ours.pieces[:kept] + theirs.pieces[taken : (theirs.word_of <= end).sum()]
        return self.model.target.segmenter.join(pieces).strip()
