"""BLEU, chrF and TER from additive counts, so that a score over any window is a sum.

The counts are sacrebleu's, found a quicker way. It tokenises, and turns counts into scores.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER

from trainer.metrics import ngrams, ter

Counts = list[int]
Pairs = Sequence[tuple[str, str]]  # each an output and its reference
# In sacrebleu's order: 10 for BLEU, 18 for chrF, 2 for TER.
SPANS = {"bleu": slice(0, 10), "chrf": slice(10, 28), "ter": slice(28, 30)}
FOUR_GRAMS = 9  # the place of their number in the outputs
NOTHING: Counts = [0] * 30
AT_ONCE = 100  # pairs; their arrays stay in the processor's cache


class Scorer:
    def __init__(self, language: str = "", workers: int = 0) -> None:
        """`workers` are processes that share long jobs. They start when the first one comes."""
        self._language, self._metrics = language, _metrics(language)
        spawn = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(workers, spawn, _follow_parent) if workers else None

    def count_each(self, pairs: Pairs) -> list[Counts]:
        unique = list(dict.fromkeys(pairs))
        jobs = [unique[first : first + AT_ONCE] for first in range(0, len(unique), AT_ONCE)]
        run: Any = self._pool.map if self._pool and len(jobs) > 2 else map
        rows = chain.from_iterable(run(partial(_count, self._language), jobs))
        found = dict(zip(unique, rows, strict=True))
        return [found[pair] for pair in pairs]

    def scores(self, counts: Counts) -> dict[str, float]:
        return {
            name: metric._compute_score_from_stats(counts[SPANS[name]]).score
            for name, metric in self._metrics.items()
        }

    def signatures(self) -> dict[str, str]:
        for metric in self._metrics.values():
            metric.num_refs = 1
        return {name: str(metric.get_signature()) for name, metric in self._metrics.items()}

    def volatility(self, earlier: Sequence[str], later: Sequence[str]) -> tuple[int, float | None]:
        """Lines that changed, and their BLEU with the earlier as reference (Knowles et al.)."""
        changed = [(new, old) for old, new in zip(earlier, later, strict=True) if old != new]
        if not changed:
            return 0, None
        bleu = self._metrics["bleu"]
        counts = _bleu_counts(bleu, changed).sum(0).tolist()
        return len(changed), bleu._compute_score_from_stats(counts).score


def edits(output: str, reference: str) -> tuple[int, int]:
    """TER's, and the reference's words."""
    wanted = reference.lower().split()
    return ter.edits(output.lower().split(), wanted), len(wanted)


def total(rows: Iterable[Counts]) -> Counts:
    return [sum(column) for column in zip(NOTHING, *rows, strict=True)]


@cache
def _metrics(language: str) -> dict[str, Any]:
    # Chinese has no spaces to split on. sacrebleu's choice for Japanese needs MeCab.
    tokenize = {"zh": "zh", "ja": "char"}.get(language, "13a")
    return {"bleu": BLEU(tokenize=tokenize, force=True), "chrf": CHRF(), "ter": TER()}


def _count(language: str, pairs: Pairs) -> list[Counts]:
    bleu = _bleu_counts(_metrics(language)["bleu"], pairs)
    return np.hstack([bleu, _chrf_counts(pairs), [edits(*pair) for pair in pairs]]).tolist()


def _bleu_counts(bleu: Any, pairs: Pairs) -> np.ndarray:
    texts, tokenize = [text.rstrip() for pair in pairs for text in pair], bleu.tokenizer.__call__
    if bleu.tokenizer_signature == "13a":  # no rule looks past a space, and it caches each word
        tokens = [" ".join(map(tokenize, text.split(" "))).split() for text in texts]
    else:
        tokens = [tokenize(text).split() for text in texts]
    totals, shared = ngrams.of_words(tokens, bleu.max_ngram_order)
    return np.hstack([totals[:, :, 0], shared, totals[:, 0]])


def _chrf_counts(pairs: Pairs) -> np.ndarray:
    texts = ["".join(text.split()) for pair in pairs for text in pair]
    totals, shared = ngrams.of_characters(texts, CHRF.CHAR_ORDER)
    output, reference = totals[:, 0], totals[:, 1]
    return np.stack([output * (reference > 0), reference, shared], -1).reshape(len(pairs), -1)


def _follow_parent() -> None:
    """A pool's workers would outlive a parent that is killed."""

    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
