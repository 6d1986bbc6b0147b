"""BLEU, chrF and TER from additive counts, so that a score over any window is a sum."""

from collections.abc import Iterable, Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF, TER

from trainer import ter

Counts = list[int]
# In sacrebleu's order: 10 for BLEU, 18 for chrF, 2 for TER.
SPANS = {"bleu": slice(0, 10), "chrf": slice(10, 28), "ter": slice(28, 30)}
NOTHING: Counts = [0] * 30


class Scorer:
    def __init__(self, language: str = "") -> None:
        # Chinese has no spaces to split on. sacrebleu's choice for Japanese needs MeCab.
        tokenize = {"zh": "zh", "ja": "char"}.get(language, "13a")
        self._metrics: dict[str, Any] = {
            "bleu": BLEU(tokenize=tokenize, force=True),
            "chrf": CHRF(),
            "ter": TER(),
        }

    def counts(self, output: str, reference: str) -> Counts:
        return [
            *self._statistics("bleu", output, reference),
            *self._statistics("chrf", output, reference),
            *self.edits(output, reference),
        ]

    def edits(self, output: str, reference: str) -> tuple[int, int]:
        """TER's, and the reference's words."""
        words, wanted = (
            self._metrics["ter"]._preprocess_segment(text).split() for text in (output, reference)
        )
        return ter.edits(words, wanted), len(wanted)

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
        changed = [(old, new) for old, new in zip(earlier, later, strict=True) if old != new]
        if not changed:
            return 0, None
        old, new = zip(*changed, strict=True)
        return len(changed), self._metrics["bleu"].corpus_score(new, [old]).score

    def _statistics(self, name: str, output: str, reference: str) -> Counts:
        return self._metrics[name]._extract_corpus_statistics([output], [[reference]])[0]


def total(rows: Iterable[Counts]) -> Counts:
    return [sum(column) for column in zip(NOTHING, *rows, strict=True)]
