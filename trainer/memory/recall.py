"""Finding the earlier sentences that share words with a source."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from trainer.memory.index import JOINER, ROOM, Sentence, terms_of
from trainer.memory.view import MemoryView
from trainer.settings import Memory
from trainer.text.attempts import NO_HINTS, Hints
from trainer.text.words import words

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


K = dict(most=200, cand=300, floor=0.15, cover=0.5, b=0.5, rec=0.0, old=24, tri=1.0, bi=1.0)


def recall(source: str, view: MemoryView, settings: Memory) -> Recall:
    own, size = words(source), max(view.age(0), LEAST_SPAN)
    age = cache(lambda number: view.age(number // ROOM))
    unseen, introducers, found = 0.0, set(), []
    for term in dict.fromkeys(terms_of(source)):
        parts = term.split(JOINER)
        if hits := view.uses(term, K["most"]):
            if len(parts) == 1 and len(hits) < FEW and age(hits[-1]) <= JUST_NOW:
                introducers.update(hits)
            rarity = math.log1p((age(hits[-1]) if len(hits) == K["most"] else size) / len(hits))
            lately = math.log1p(age(hits[11]) / 12) if len(hits) >= 12 else rarity
            found.append((np.array(hits), rarity * (1, K["bi"], K["tri"])[len(parts) - 1], lately))
        elif len(parts) < 3 and all(map(str.isalnum, parts)):
            unseen += 1 / len(parts)
    matches: list[Match] = []
    if found and settings.sentences:
        numbers, rows = np.unique(np.concatenate([f[0] for f in found]), return_inverse=True)
        cols = np.arange(len(found)).repeat([len(f[0]) for f in found])
        ranks = np.concatenate([np.arange(len(f[0])) for f in found])
        rar, lately = np.array([f[1] for f in found]), np.array([f[2] for f in found])
        weight = rar[cols] * (K["floor"] + (1 - K["floor"]) / (1 + ranks / 2))
        best = np.argsort(-np.bincount(rows, weight), kind="stable")[: K["cand"]]
        place = np.full(len(numbers), -1); place[best] = np.arange(len(best))
        keep = place[rows] >= 0
        W = np.zeros((len(best), len(found))); W[place[rows][keep], cols[keep]] = weight[keep]
        L = np.zeros_like(W); L[place[rows][keep], cols[keep]] = (lately[cols] / (1 + np.minimum(ranks, 12) / 2))[keep]
        at = {int(n): i for i, n in enumerate(numbers[best])}
        sentences = view.sentences(list(at))
        idx = [at[s.number] for s in sentences]
        W, L = W[idx], L[idx]
        lens = np.array([len(s.source) for s in sentences])
        norm = (np.maximum(lens, len(source)) + 30.0) ** -K["b"]
        old = np.array([view.distance(s.pair.ordinal) > settings.window for s in sentences], bool)
        covered, olds = np.zeros(len(found)), 0
        while len(matches) < settings.sentences and norm.any():
            i = int((norm * (W @ (1 / (1 + K["cover"] * covered)))).argmax())
            norm[i] = 0
            if _lends(sentence := sentences[i], view):
                covered += W[i] > 0
                olds += old[i]
                if olds >= K["old"]:
                    norm[old] = 0
                overlap = Indel.normalized_similarity(own, words(sentence.source))
                score, rarity = math.log1p(L[i].sum()), min(lately[W[i] > 0].max(), 9)
                features = (min(math.log(age(sentence.number)), 9) / 4, 2 * overlap, score / 2, rarity / 4)
                matches.append(Match(sentence, overlap, features))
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
