"""Finding the earlier sentences that share words with a source."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from rapidfuzz.distance import Indel

from trainer.memory.store import Entry, Store, grams, words
from trainer.memory.view import MemoryView
from trainer.settings import Memory

FEW = 4  # uses of a word
LEAST_SPAN = 1000  # sentences; in a younger memory, an unseen word still counts as this rare
JUST_NOW = 100  # sentences
OLD, OLD_WITHIN = 2, 8  # sentences with no trace, which the model must read again; rank


class Match(NamedTuple):
    entry: Entry
    store: Store
    recent: bool  # within the window, so that its trace is stored
    features: tuple[float, ...]


@dataclass
class Recall:
    matches: list[Match]  # best first
    novelty: float  # grows with the share of words, and of pairs of words, never seen
    size: int  # of the memory
    taught: set[str]  # target words that only a live edit has, which just brought one of its words


def recall(source: str, past: MemoryView, settings: Memory) -> Recall:
    own, size = words(source), max(past.age(0), LEAST_SPAN)
    scores: dict[int, float] = defaultdict(float)
    rarest: dict[int, float] = defaultdict(float)
    unseen, introducers = 0.0, set()
    most = max(FEW, settings.sentences // 8)  # latest uses of each word, pair and triple of words
    for gram in grams(source):
        if hits := past.with_gram(gram, most):
            # How far back the last few uses lie tells a word's rarity, with no counts to keep.
            rarity = math.log1p((past.age(hits[-1]) if len(hits) == most else size) / len(hits))
            if len(gram) == 1 and len(hits) < FEW and past.age(hits[-1]) <= JUST_NOW:
                introducers.update(hits)
            for rank, ordinal in enumerate(hits):
                scores[ordinal] += rarity / (1 + rank / 2)
                rarest[ordinal] = max(rarest[ordinal], rarity)
        elif len(gram) < 3 and all(map(str.isalnum, gram)):
            unseen += 1 / len(gram)
    matches: list[Match] = []
    ranked = sorted(scores, key=lambda ordinal: (scores[ordinal], ordinal), reverse=True)
    for rank, ordinal in enumerate(islice(ranked, 4 * settings.sentences)):
        age = past.age(ordinal)
        recent = past.distance(ordinal) <= settings.window and past.store_of(ordinal).traced
        room = recent or (rank < OLD_WITHIN and sum(not m.recent for m in matches) < OLD)
        if room and len(matches) < settings.sentences:
            for entry in past.lessons_at([ordinal]):
                overlap = Indel.normalized_similarity(own, words(entry.source))
                score, rarity = math.log1p(scores[ordinal]), min(rarest[ordinal], 9)
                features = (min(math.log(age), 9) / 4, 2 * overlap, score / 2, rarity / 4)
                matches.append(Match(entry, past.store_of(ordinal), recent, features))
    edits = [m.entry for m in matches if m.entry.confirmed and m.entry.ordinal in introducers]
    taught = {word for edit in edits for word in words(edit.target)}
    if taught:
        taught -= {word for m in matches if m.entry not in edits for word in words(m.entry.target)}
    return Recall(matches, unseen / (sum(map(str.isalnum, own)) + 4), past.age(0), taught)
