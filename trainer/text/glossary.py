"""Terms that must be translated as listed: finding them in a source, and in its translation."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from trainer.text.vocabulary import unaccented

# Chinese and Japanese have no spaces, so each of their characters counts as a word. A hyphen is
# as good as a space.
_TOKEN = regex.compile(r"(?:[^\W\u3040-\u9fff])+|[^\s\-‐‑]")
_PLAIN = str.maketrans({"’": "'", "œ": "oe", "æ": "ae"})
# The sentence chooses the article: "le cheik" must be able to become "du cheik".
_ARTICLES = {
    "de": "der |die |das ",
    "en": "the ",
    "es": "el |la |los |las ",
    "fr": "le |la |les |l['’]",
    "it": "il |lo |la |i |gli |le |l['’]",
    "pt": "o |a |os |as ",
}
# Endings of a word, and what they may become in the plural or in agreement.
_PLURALS = [("", "s"), ("", "x"), ("", "es"), ("y", "ies"), ("al", "aux"), ("z", "ces")]
_AGREED = [*_PLURALS, ("", "e"), ("", "n"), ("", "en"), ("", "er"), ("", "ne"), ("", "le")]
_LINKS = (
    "pour",
    "dans",
    "avec",
    "sans",
    "sous",
    "contre",
    "entre",
    "para",
    "sobre",
    "contra",
)  # prepositions


class Use(NamedTuple):
    """A term in a source."""

    start: int
    end: int
    term: str
    targets: tuple[str, ...]  # the preferred one first
    plural: bool  # though the term is listed in the singular


class _Token(NamedTuple):
    start: int
    end: int
    folded: str


class Glossary:
    def __init__(self, terms: Mapping[str, Sequence[str]], pair: tuple[str, str]) -> None:
        """A term that is its own translation is not to be translated."""
        self._by_start: dict[str, list[tuple[list[str], str, tuple[str, ...]]]] = defaultdict(list)
        article = regex.compile(rf"^(?:{_ARTICLES.get(pair[1], '$')})(?=\w)")
        for term, targets in terms.items():
            if form := [token.folded for token in _tokens(term)]:
                wanted = tuple(each if each == term else article.sub("", each) for each in targets)
                self._by_start[form[0]].append((form, term, wanted))

    def uses(self, text: str) -> list[Use]:
        """In the text's order. Of terms that overlap, the longest wins."""
        tokens, found = _tokens(text) if self._by_start else [], []
        for at, token in enumerate(tokens):
            for stem in _stems(token.folded, _PLURALS):
                for form, term, targets in self._by_start.get(stem, ()):
                    own = tokens[at : at + len(form)]
                    if _is_form(own, form, _PLURALS):
                        plural = [each.folded for each in own] != form
                        use = Use(token.start, own[-1].end, term, targets, plural)
                        found += [use] * _suits_case(text[use.start : use.end], term)
        taken: set[int] = set()
        chosen = []
        # On a tie, the term that is listed just as it is written.
        for use in sorted(
            found, key=lambda u: (u.start - u.end, u.plural, text[u.start : u.end] != u.term)
        ):
            if taken.isdisjoint(span := range(use.start, use.end)):
                taken.update(span)
                chosen.append(use)
        return sorted(chosen)

    def ranges(self, text: str) -> list[tuple[int, int]]:
        return [(use.start, use.end) for use in self.uses(text)]


def holds(output: str, use: Use) -> bool:
    return any(next(_places(output, target), None) for target in use.targets)


def respelled(output: str, use: Use) -> str:
    """With the term's own letters, accents and capitals, which the model may lack or miscopy."""
    for target in use.targets:
        listed = [target[token.start : token.end] for token in _tokens(target)]
        for own in list(_places(output, target))[::-1]:
            words = []
            for token, word in zip(own, listed, strict=True):
                written, stem = output[token.start : token.end], _folded(word)
                if token.folded.startswith(stem) and word.isalnum():
                    word += token.folded[len(stem) :]
                    written = (
                        word[0].upper() + word[1:]
                        if written[0].isupper() and word.islower()
                        else word
                    )
                words.append(written)
            gaps = _TOKEN.split(target)[1:]
            spelled = "".join(word + gap for word, gap in zip(words, gaps, strict=True))
            output = output[: own[0].start] + spelled + output[own[-1].end :]
    return output


def wording(use: Use, language: str) -> str:
    """The preferred translation, in the number that the source has it in."""
    target = use.targets[0].replace("’", "'")  # or the model would follow suit in every word
    if not use.plural or target == use.term:
        return target
    if language == "en":
        return target if target.endswith("s") else target + "s"
    if language not in ("es", "fr", "pt"):
        return target
    # The noun and its adjectives change, up to a preposition or a name: missiles de croisière.
    words = target.split(" ")
    for at, word in enumerate(words):
        if at and (len(word) <= 3 or not word.isalpha() or not word.islower() or word in _LINKS):
            break
        words[at] = _plural(word, language)
    return " ".join(words)


def _plural(word: str, language: str) -> str:
    if word[-1] in "sxz" or not word[-1].islower():
        return word
    if language == "fr":
        stem = regex.sub("al$", "au", word)
        return stem + ("x" if stem.endswith(("au", "eu")) else "s")
    return word + "s" if word[-1] in "aeiouáéó" else regex.sub("ón$", "on", word) + "es"


def _places(text: str, target: str) -> Iterator[list[_Token]]:
    tokens, form = _tokens(text), [token.folded for token in _tokens(target)]
    windows = (tokens[at : at + len(form)] for at in range(len(tokens)))
    return (window for window in windows if form and _is_form(window, form, _AGREED))


def _is_form(tokens: list[_Token], form: list[str], endings: list[tuple[str, str]]) -> bool:
    return len(tokens) == len(form) and all(
        word in _stems(token.folded, endings) for token, word in zip(tokens, form, strict=True)
    )


def _stems(word: str, endings: list[tuple[str, str]]) -> list[str]:
    stems = (word.removesuffix(new) + old for old, new in endings if word.endswith(new))
    return [word, *(stem for stem in stems if len(stem) > 2)]


def _suits_case(written: str, term: str) -> bool:
    """AIDS is not "aids", and Apple is not "apple". A longer name is known in any case."""
    if term.isupper():
        return written.removesuffix("s").isupper()
    return " " in term or term[0].islower() or not written[0].islower()


def _tokens(text: str) -> list[_Token]:
    return [_Token(*token.span(), _folded(token[0])) for token in _TOKEN.finditer(text)]


def _folded(word: str) -> str:
    return word.lower() if word.isascii() else unaccented(word.lower().translate(_PLAIN))
