"""What the quality benchmark measures in a run's outputs."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
from sacrebleu.metrics import BLEU

from streams.evaluations import Scored
from trainer.text.words import grams, words

BLOCK, DRAWS = 50, 1000  # neighbouring sentences share a topic, so they are drawn together
FEWEST_USES, CONSISTENT = 5, 0.8  # of a term that is found in the references
METRIC = BLEU(force=True)


@cache
def _counts(output, target):
    return METRIC._extract_corpus_statistics([output], [[target]])[0]


def gain(rows):
    """BLEU of the outputs over the baselines, and its 95% interval by a paired bootstrap."""
    sides = [[_counts(row[key], row["target"]) for row in rows] for key in ("output", "baseline")]
    blocks = np.add.reduceat(sides, range(0, len(rows), BLOCK), axis=1)  # [2, blocks, 10]

    def difference(picks):
        sums = blocks[:, picks].sum(1).tolist()
        ours, theirs = map(METRIC._compute_score_from_stats, sums)
        return ours.score - theirs.score

    count = blocks.shape[1]
    draws = np.random.default_rng(0).integers(count, size=(DRAWS, count))
    low, high = np.percentile([difference(picks) for picks in draws], [2.5, 97.5])
    return difference(np.arange(count)), low, high


def found_terms(rows):
    """Source phrases, each with a word that the references use for it and seldom otherwise."""
    new = [row for row in rows if not row["repeat"]]
    targets = [set(filter(str.isalpha, words(row["target"]))) for row in new]
    everywhere, uses = Counter(word for target in targets for word in target), defaultdict(list)
    for row, target in zip(new, targets, strict=True):
        for gram in grams(row["source"]):
            if all(map(str.isalpha, gram)):
                uses[gram].append(target)
    pairings = [
        (-count / (len(used) + everywhere[word]), -len(gram), gram, word)
        for gram, used in uses.items()
        if len(used) >= FEWEST_USES
        for word, count in Counter(word for target in used for word in target).items()
        if count >= CONSISTENT * len(used) and 2 * count >= everywhere[word]
    ]
    best = {word: gram for *_, gram, word in sorted(pairings, reverse=True)}
    return [([" ".join(gram)], [word]) for word, gram in best.items()]


def corrected_uses(rows, terms):
    """Of the terms that the frozen model mostly gets wrong: new sentences after two corrections."""
    by_term = defaultdict(list)
    for position, row in enumerate(rows):
        for use in terms.uses(Scored.model_construct(**row, position=position, stage=0)):
            by_term[use.term, use.wanted].append(use)
    for uses in by_term.values():
        new = [use for use in uses if not use.repeat]
        if 2 * sum(use.in_baseline for use in new) < len(new):
            corrections = 0
            for use in uses:
                if corrections >= 2 and not use.repeat:
                    yield use
                corrections += use.in_target and not use.in_baseline
