"""Language codes and names, as people write them in headers, file names and options."""

import re
import unicodedata
from functools import lru_cache

from langcodes import Language, tag_distance, tag_is_valid
lazy from language_data.names import load_trie
lazy from language_data.util import data_filename

from producers.errors import InputError

Pair = tuple[str, str]
_LABEL = re.compile(r"([^-_]+)(?:[-_](?!id$)(?:[a-z]{2}|latn|cyrl|han[st]|\d{3}))*")


def folded(text: str) -> str:
    """In lower case and without accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@lru_cache(maxsize=1024)
def language(label: str, pair: tuple[str, ...] = ()) -> str:
    """`en` for en-CA, EN_ca, eng, English and "Anglais (Canada)". Other labels are only folded.

    A language of `pair` is spelled as the pair spells it, so `nb` is `no` for the pair en-no.
    """
    plain = folded(label).strip()
    match = _LABEL.fullmatch(plain.partition("(")[0].strip() if plain.endswith(")") else plain)
    if not match:
        return plain
    code = match[1]
    if not re.fullmatch("[a-z]{1,3}", code):
        code = _names_from(label.strip()[0].casefold()).get(code, code)
    elif len(code) == 3 and len(standard := Language.get(code).language or "") == 2:
        code = standard
    if code in pair or not _is_code(code):
        return code
    return next((own for own in pair if _is_code(own) and tag_distance(code, own) <= 1), code)


def is_known(code: str) -> bool:
    """Only two-letter codes count, as nearly any three letters are some language's code."""
    return len(code) == 2 and _is_code(code)


def parse_pair(text: str) -> Pair:
    """`en-fr`; with regions, `en_CA-fr_CA`, `en-CA-fr-CA` or `en-CA:fr-CA`."""
    sides = re.split(r"[:/>,]", text) if re.search(r"[:/>,]", text) else text.split("-")
    codes = [language(side) for side in (sides[::2] if len(sides) == 4 else sides)]
    if len(codes) != 2 or not all(re.fullmatch("[a-z]{2,3}", code) for code in codes):
        raise InputError(f"pair: {text!r} is not two language codes, such as en-fr")
    return codes[0], codes[1]


def _is_code(text: str) -> bool:
    return bool(re.fullmatch("[a-z]{2,3}", text)) and text != "und" and tag_is_valid(text)


@lru_cache(maxsize=32)
def _names_from(letter: str) -> dict[str, str]:
    """Each language's names in all languages. `langcodes.find` would take Germany for German."""
    names = load_trie(data_filename("trie/und/name_to_language.marisa")).items(letter)
    codes = [(folded(name), tag.decode().partition("-")[0]) for name, tag in names]
    # Without its accents, română is also a name of Romani. The shorter code is the likelier.
    return dict(sorted(codes, key=lambda item: -len(item[1])))
