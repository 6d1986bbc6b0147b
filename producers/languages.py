"""Language codes and names, as people write them in headers, file names and options."""

import re
import unicodedata

from producers.errors import InputError

Pair = tuple[str, str]

_NAMES = {
    "ar": "ara arabic",
    "cs": "ces cze czech",
    "cy": "cym welsh cymraeg",
    "da": "dan danish dansk",
    "de": "deu ger german deutsch allemand",
    "el": "ell gre greek",
    "en": "eng english anglais ingles englisch",
    "es": "spa spanish espanol espagnol",
    "fi": "fin finnish suomi",
    "fr": "fra fre french francais frances",
    "hi": "hin hindi",
    "it": "ita italian italiano italien",
    "iu": "iku inuktitut",
    "ja": "jpn japanese",
    "ko": "kor korean",
    "nl": "nld dut dutch nederlands",
    "pl": "pol polish polski",
    "pt": "por portuguese portugues",
    "ro": "ron rum romanian romana",
    "ru": "rus russian",
    "sv": "swe swedish svenska",
    "tr": "tur turkish",
    "uk": "ukr ukrainian",
    "zh": "zho chi chinese",
}
_CODES = {name: code for code, names in _NAMES.items() for name in [code, *names.split()]}


def language(label: str) -> str:
    """`en` for en-CA, EN_ca, English and "Anglais (Canada)". Other labels are only lower-cased."""
    plain = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode().strip().lower()
    match = re.fullmatch(r"([a-z]+)(?:[-_](?!id$)(?:[a-z]{2}|latn|han[st]|\d{3})| ?\(.*\))?", plain)
    return _CODES.get(match[1], match[1]) if match else plain


def is_known(code: str) -> bool:
    return code in _NAMES


def parse_pair(text: str) -> Pair:
    """`en-fr`; with regions, `en_CA-fr_CA`, `en-CA-fr-CA` or `en-CA:fr-CA`."""
    sides = re.split(r"[:/>,]", text) if re.search(r"[:/>,]", text) else text.split("-")
    codes = [language(side) for side in (sides[::2] if len(sides) == 4 else sides)]
    if len(codes) != 2 or not all(re.fullmatch("[a-z]{2,3}", code) for code in codes):
        raise InputError(f"pair: {text!r} is not two language codes, such as en-fr")
    return codes[0], codes[1]
