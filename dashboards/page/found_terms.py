"""Terms that nobody listed, found by counting in the latest sentences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

from consumers.learner.terms import Term, Terms
from consumers.recorder.queries import Row
from streams.evaluations import Scored, TermUse
from streams.words import Gram, grams, words

FEWEST_USES, CONSISTENT = 5, 0.8  # of a term; the share of them that have its translation
SIDES = {"Reference %": "in_target", "Frozen %": "in_baseline", "Adapted %": "in_output"}


def found_terms(rows: Sequence[Row]) -> list[Term]:
    """Source phrases, each with a word that the references use for it and seldom otherwise."""
    new = [row for row in rows if not row["repeat"]]
    targets = [set(filter(str.isalpha, words(row["target"]))) for row in new]
    everywhere = Counter(word for target in targets for word in target)
    uses: dict[Gram, list[set[str]]] = defaultdict(list)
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


@lru_cache(16)  # by the sentences themselves, so that one that was retracted shows nowhere
def missed_terms(sentences: tuple[frozendict, ...]) -> dict[str, list[TermUse]]:
    """The uses of each term that the frozen model mostly misses, the most missed first."""
    rows, by_term = list(map(dict, sentences)), defaultdict(list)
    terms = Terms(found_terms(rows))
    for row in rows:
        for use in terms.uses(Scored.model_construct(**row)):
            by_term[use.term, use.wanted].append(use)

    def misses(uses: list[TermUse]) -> int:
        return sum(use.in_target and not use.in_baseline for use in uses)

    missed: dict[str, list[TermUse]] = {}
    for uses in sorted(by_term.values(), key=misses, reverse=True):
        if 2 * misses(uses) > len(uses):
            missed.setdefault(uses[0].term, uses)
    return missed


def as_row(uses: list[TermUse]) -> Row:
    shares = {
        name: 100 * sum(getattr(use, side) for use in uses) / len(uses)
        for name, side in SIDES.items()
    }
    return {"Term": uses[0].term, "Wanted": uses[0].wanted, "Uses": len(uses), **shares}
