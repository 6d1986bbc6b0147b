"""What the quality benchmark measures in a run's outputs."""

from collections import defaultdict
from functools import cache

import numpy as np
from sacrebleu.metrics import BLEU

from streams.evaluations import Scored

BLOCK, DRAWS = 50, 1000  # neighbouring sentences share a topic, so they are drawn together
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
