"""Text in capitals, which models have seen too little of, into ordinary case."""

import regex

from trainer.text.vocabulary import Vocabulary

LONGEST_HEADING = 8  # words
LONGEST_ACRONYM = 5  # letters

_WORD = regex.compile(r"\p{L}+(?:['’]S\b)?")
_CONSONANTS = regex.compile(r"[B-DF-HJ-NP-TV-XZ]{3,}")
_LETTER = regex.compile(r"\p{L}")


def is_in_capitals(text: str) -> bool:
    """A lone letter or a code such as C-52 is not."""
    return text.isupper() and bool(regex.search(r"\b\p{Lu}{2,}\b", text))


def ordinary_case(text: str, vocabulary: Vocabulary, *, titled: bool) -> str:
    """The vocabulary tells acronyms and names: a word's usual case takes the fewest pieces.

    If `titled`, each word of a heading gets a capital, which t5-small translates best.
    """
    heading = titled and text[-1] not in ".!?" and len(text.split()) <= LONGEST_HEADING

    def recased(match: regex.Match[str]) -> str:
        word = match[0]
        forms = word, word.capitalize(), word.lower()
        upper, title, lower = (len(vocabulary.split(form)) for form in forms)
        is_acronym = len(word) <= LONGEST_ACRONYM and (
            upper < min(title, lower) or _CONSONANTS.fullmatch(word)
        )
        if (
            (is_acronym and len(word) > 1)
            or word == "I"
            or text[match.end() : match.end() + 2].strip("-").isdigit()
        ):
            return word
        return word.capitalize() if heading or (title < lower and len(word) > 3) else word.lower()

    return with_capital(_WORD.sub(recased, text))


def with_capital(text: str) -> str:
    return _LETTER.sub(lambda letter: letter[0].upper(), text, count=1)
