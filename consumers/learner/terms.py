"""Finding listed terms in a source, and their translations in a target or an output."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from streams.evaluations import Scored, TermUse
from streams.words import words

Term = tuple[Sequence[str], Sequence[str]]  # its forms in the source, and its accepted translations


def _words(text: str) -> list[str]:
    return words(unicodedata.normalize("NFC", text).replace("’", "'"))


def _holds(text: list[str], form: list[str]) -> bool:
    """Whole words in any case; each may be a plural."""
    return any(
        all(w in (f, f + "s", f + "x", f + "es") for w, f in zip(text[at:], form, strict=False))
        for at in range(len(text) - len(form) + 1)
        if not form or text[at].startswith(form[0])
    )


class Terms:
    def __init__(self, terms: Sequence[Term] = ()) -> None:
        self._terms = terms
        self._by_start: dict[str, list[tuple[list[str], int]]] = defaultdict(list)
        for index, (forms, _) in enumerate(terms):
            for form in filter(None, map(_words, forms)):
                self._by_start[form[0]].append((form, index))

    def uses(self, event: Scored) -> Iterator[TermUse]:
        source = _words(event.source) if self._terms else []
        starts = {word[: len(word) - cut] for word in source for cut in (0, 1, 2)}
        forms = (form for start in starts & self._by_start.keys() for form in self._by_start[start])
        for index in sorted({index for form, index in forms if _holds(source, form)}):
            names, wanted = self._terms[index]
            found = {
                f"in_{key}": any(_holds(_words(getattr(event, key)), _words(w)) for w in wanted)
                for key in ("target", "output", "baseline")
            }
            about = {key: getattr(event, key) for key in ("position", "time", "stage", "repeat")}
            yield TermUse(term=names[0], wanted=wanted[0], **about, **found)
