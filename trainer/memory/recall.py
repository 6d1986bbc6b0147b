"""Finding the earlier sentences that share words with a source, and together cover it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from streams.words import content_words, words
from trainer.memory import patience
from trainer.memory.index import JOINER, ROOM, Sentence, terms_of
from trainer.memory.view import MemoryView
from trainer.settings import Memory
from trainer.text.attempts import NO_HINTS, Hints

MOST_USES, CANDIDATES = 200, 300  # the latest uses of a term; sentences that are looked at
FEW, LATELY = 4, 12  # uses of a term: of a new one; that show how common it is just now
LEAST_SPAN = 1000  # sentences; in a younger memory, an unseen word still counts as this rare
JUST_NOW = 100  # sentences
OLD_USE = 0.15  # what a term's oldest use weighs, beside its latest
COVERED = 0.1  # how much less a term weighs for each chosen sentence that holds it
BY_LENGTH = 0.3  # the power by which a longer sentence weighs less
ONE_WORD = 2  # what one unseen word adds to `unseen`, with the two pairs of words that hold it
CLOSE = 0.6  # share of words in common, from which a match shows that a source is not foreign


class Match(NamedTuple):
    sentence: Sentence
    similarity: float  # of the sources' words, from 0 to 1
    features: tuple[float, ...]
    keyed: bool  # whether its keys are consulted, or only its text


@dataclass
class Recall:
    source: str
    view: MemoryView
    matches: list[Match]  # best first
    unseen: float  # the source's words that the memory has never seen, and half such pairs of words
    novelty: float  # the same, as a share of the source
    taught: set[str]  # target words that only a live edit has, which just brought one of its words
    hints: Hints = NO_HINTS  # for the search

    def is_foreign(self, usual_novelty: float) -> bool:
        """In repetitive text any novelty is unusual, so that alone can't decide."""
        close = any(match.similarity >= CLOSE for match in self.matches)
        # Matches that share only little words could only add noise, and tip a near tie.
        own = content_words(self.source)
        shares = any(own & content_words(match.sentence.source) for match in self.matches)
        unusual = self.novelty > usual_novelty or bool(own and self.matches and not shares)
        return unusual and self.unseen > ONE_WORD and not close


class _Term(NamedTuple):
    """A word, or a run of two or three, of the source."""

    uses: list[int]  # sentences' numbers, newest first
    rarity: float  # its inverse document frequency
    rarity_lately: float


def recall(source: str, view: MemoryView, settings: Memory) -> Recall:
    unseen, introducers, terms = 0.0, set(), []
    for term in dict.fromkeys(terms_of(source)):
        parts = term.split(JOINER)
        if uses := view.uses(term, MOST_USES):
            terms.append(_weighed(uses, view))
            if len(parts) == 1 and len(uses) < FEW and view.age(uses[-1] // ROOM) <= JUST_NOW:
                introducers.update(uses)
        elif len(parts) < 3 and all(map(str.isalnum, parts)):
            unseen += 1 / len(parts)
    matches = _matches(source, terms, view, settings) if terms and settings.sentences else []
    recalled = [match.sentence for match in matches]
    edits = [each for each in recalled if each.pair.live and each.number in introducers]
    taught = {word for edit in edits for word in words(edit.target)}
    if taught:
        taught -= {word for each in recalled if each not in edits for word in words(each.target)}
    novelty = unseen / (sum(map(str.isalnum, words(source))) + 4)
    return Recall(source, view, matches, unseen, novelty, taught)


def _weighed(uses: list[int], view: MemoryView) -> _Term:
    def rarity(latest: int) -> float:
        span = view.age(uses[latest - 1] // ROOM) if len(uses) >= latest else None
        return math.log1p((span or max(view.size, LEAST_SPAN)) / min(len(uses), latest))

    return _Term(uses, rarity(MOST_USES), rarity(LATELY))


def _matches(source: str, terms: list[_Term], view: MemoryView, settings: Memory) -> list[Match]:
    sentences, later_uses = _candidates(terms, view)
    rarities, lately = np.array([term[1:] for term in terms]).T
    lengths = np.array([max(len(each.source), len(source)) + 30 for each in sentences], float)
    weights = _relevance(rarities, later_uses) * lengths[:, None] ** -BY_LENGTH
    # For the mixer: how much a sentence has of what is rare just now, and the rarest of that.
    holds = later_uses < np.inf
    scores = np.log1p((holds * lately / (1 + later_uses.clip(max=LATELY) / 2)).sum(1))
    rarest = (holds * lately).max(1).clip(max=9)
    own, matches, reread = words(source), list[Match](), set[tuple[str, str]]()
    has_time = patience.begin(least=patience.ONE_PAIR)
    for at in _covering(weights):
        sentence = sentences[at]
        similarity = Indel.normalized_similarity(own, words(sentence.source))
        age, texts = view.age(sentence.pair.ordinal), (sentence.source, sentence.target)
        at_hand = texts in reread or (age <= settings.window and not sentence.pair.imported)
        keyed = at_hand or len(reread) < settings.reread
        if similarity >= CLOSE:
            can_check = has_time() or not sentence.pair.imported  # the model must read an import
            if not (keyed and can_check and view.trusts(sentence.pair)):
                continue
        if _lends(sentence, view):
            reread |= {texts} if keyed and not at_hand else set()
            features = min(math.log(age), 9) / 4, 2 * similarity, scores[at] / 2, rarest[at] / 4
            matches.append(Match(sentence, similarity, features, keyed))
            if len(matches) == settings.sentences:
                break
    return matches


def _candidates(terms: list[_Term], view: MemoryView) -> tuple[list[Sentence], NDArray[np.float64]]:
    """With [sentences, terms]: how many uses came after each one's; infinite where it has none."""
    counts = [len(term.uses) for term in terms]
    numbers, rows = np.unique(np.concatenate([term.uses for term in terms]), return_inverse=True)
    columns = np.arange(len(terms)).repeat(counts)
    later = np.concatenate([np.arange(count) for count in counts])
    weights = _relevance(np.repeat([term.rarity for term in terms], counts), later)
    best = np.argsort(-np.bincount(rows, weights), kind="stable")[:CANDIDATES]
    sentences = view.sentences(numbers[best].tolist())
    places = np.full(len(numbers), -1)  # the others go to a spare last row
    places[numbers.searchsorted([each.number for each in sentences])] = range(len(sentences))
    later_uses = np.full((len(sentences) + 1, len(terms)), np.inf)
    later_uses[places[rows], columns] = later
    return sentences, later_uses[:-1]


def _relevance(rarities: NDArray[np.float64], later_uses: np.ndarray) -> NDArray[np.float64]:
    """As in BM25, but a term's latest uses weigh most, since wording changes."""
    return rarities * (OLD_USE * (later_uses < np.inf) + (1 - OLD_USE) / (1 + later_uses / 2))


def _covering(weights: NDArray[np.float64]) -> Iterator[int]:
    """The rows of [sentences, terms], each the best for what those before it left uncovered."""
    covered, left, holds = np.zeros(weights.shape[1]), np.ones(len(weights)), weights > 0
    for _ in weights:
        best = int((left * np.einsum("st,t", weights, 1 / (1 + COVERED * covered))).argmax())
        left[best] = 0
        covered += holds[best]
        yield best


def _lends(sentence: Sentence, view: MemoryView) -> bool:
    """Not once someone has corrected the same source in other words."""
    latest = view.log.has_live and next(view.translations(sentence.source), None)
    return not (latest and latest.pair.live and latest.target != sentence.target)
