"""Finding the earlier sentences that share words with a source."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from rapidfuzz.distance import Indel

from trainer.memory.index import ROOM, Sentence
from trainer.memory.view import MemoryView
from trainer.settings import Memory
from trainer.text.attempts import NO_HINTS, Hints
from trainer.text.words import grams, words

FEW = 4  # uses of a word
LEAST_SPAN = 1000  # sentences; in a younger memory, an unseen word still counts as this rare
JUST_NOW = 100  # sentences
OLD, OLD_WITHIN = 2, 8  # sentences from before the window, whose keys are not kept; their rank
ONE_WORD = 2  # what one unseen word adds to `unseen`, with the two pairs of words that hold it
CLOSE = 0.6  # share of words in common, from which a match shows that a source is not foreign


class Match(NamedTuple):
    sentence: Sentence
    similarity: float  # of the sources' words, from 0 to 1
    features: tuple[float, ...]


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
        return self.novelty > usual_novelty and self.unseen > ONE_WORD and not close


def recall(source: str, view: MemoryView, settings: Memory) -> Recall:
    own, size = words(source), max(view.age(0), LEAST_SPAN)
    age = cache(lambda number: view.age(number // ROOM))
    scores: dict[int, float] = defaultdict(float)
    rarest: dict[int, float] = defaultdict(float)
    unseen, introducers = 0.0, set()
    most = max(FEW, settings.sentences // 8)  # latest uses of each word, pair and triple of words
    for gram in grams(source):
        if hits := view.uses(gram, most):
            # How far back the last few uses lie tells a word's rarity, with no counts to keep.
            rarity = math.log1p((age(hits[-1]) if len(hits) == most else size) / len(hits))
            if len(gram) == 1 and len(hits) < FEW and age(hits[-1]) <= JUST_NOW:
                introducers.update(hits)
            for rank, number in enumerate(hits):
                scores[number] += rarity / (1 + rank / 2)
                rarest[number] = max(rarest[number], rarity)
        elif len(gram) < 3 and all(map(str.isalnum, gram)):
            unseen += 1 / len(gram)
    ranked = sorted(scores, key=lambda number: (scores[number], number), reverse=True)
    ranked = ranked[: 4 * settings.sentences]
    old = [number for number in ranked if view.distance(number // ROOM) > settings.window]
    left_out = set(old) - set([number for number in old if number in ranked[:OLD_WITHIN]][:OLD])
    chosen = [number for number in ranked if number not in left_out]
    matches: list[Match] = []
    while chosen and (room := settings.sentences - len(matches)):
        for sentence in filter(lambda s: _lends(s, view), view.sentences(chosen[:room])):
            number = sentence.number
            overlap = Indel.normalized_similarity(own, words(sentence.source))
            score, rarity = math.log1p(scores[number]), min(rarest[number], 9)
            features = (min(math.log(age(number)), 9) / 4, 2 * overlap, score / 2, rarity / 4)
            matches.append(Match(sentence, overlap, features))
        del chosen[:room]
    recalled = [match.sentence for match in matches]
    edits = [each for each in recalled if each.pair.live and each.number in introducers]
    taught = {word for edit in edits for word in words(edit.target)}
    if taught:
        taught -= {word for each in recalled if each not in edits for word in words(each.target)}
    novelty = unseen / (sum(map(str.isalnum, own)) + 4)
    return Recall(source, view, matches, unseen, novelty, taught)


def _lends(sentence: Sentence, view: MemoryView) -> bool:
    """Not once someone has corrected the same source in other words."""
    if not view.log.has_live:
        return True
    latest = view.repeat(sentence.source)
    later = latest and latest.pair.live and latest.pair.ordinal > sentence.pair.ordinal
    return not (latest and later and latest.target != sentence.target)
