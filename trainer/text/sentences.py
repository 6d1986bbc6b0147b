"""Long texts into parts that a sentence-level model translates whole."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import regex
import yasbd

LONGEST_PART = 200  # tokens; models rarely saw more in training, and then leave words out

# A full stop ends no sentence after an initial, a title (Mr., MM., Mme., hon.) or a.m.
_NO_END = re.compile(r"(?:\b[A-Z]\w{0,2}|\b(?:hon|no|art|etc|vs|cf|Prof)|\b\w\.\w)\.$")
_SENTENCE_GAP = re.compile(r"(?:[.!?…](?:\s?[\"'»”’)\]])*\s+(?=[\"'«“‘(\[¿¡]?\s?(\w))|[。！？]\s*)")
_LANGUAGES = frozenset(yasbd.get_supported_langs()) - {"auto"}
_MAY_END = regex.compile(r"[\p{Sentence_Terminal}…\n](?!\s*\Z)")
_LONG_WORD = re.compile(r"([^\s.!?]{63})[\w%]")  # the library's time grows with its square
_SPACES = re.compile(r"\s*")
_BEFORE_FIGURE = regex.compile(r"(?<=\b\p{Lu}\p{Ll}{1,4}\.)\s+\p{Lu}?\d")  # Tues. 4, Ref. A12
# Each with how far from a text's middle it may be, as a share of the half.
_PAUSES = [
    (regex.compile(r"(?<=\p{Ll}{4}[.!?]|[!?])[\"”»]?\s+"), 0.9),
    (regex.compile(r"[;:]\s+|[；：]"), 0.7),
    (regex.compile(r"(?<!\d),\s+|,\s+(?!\d)|，|\s[-–—]\s"), 0.6),
    (regex.compile(r"\s+"), 0.5),
]


def sentences(text: str, language: str | None = None) -> list[str]:
    """Each keeps the space after it, so that they add up to the text."""
    if not _MAY_END.search(text):  # most texts, and far quicker
        return [text] if text else []
    ends = _ends_in(text, language) if language in _LANGUAGES else _ends_in_any_language(text)
    cuts = sorted({0, *ends, len(text)})
    return [text[start:end] for start, end in pairwise(cuts)]


def _ends_in(text: str, language: str) -> Iterator[int]:
    for end in _detector(language).detect(_LONG_WORD.sub(r"\1 ", text)):
        gap = _SPACES.match(text, end)
        if gap and not _BEFORE_FIGURE.match(text, end):
            yield gap.end()


@cache
def _detector(language: str) -> yasbd.BoundaryDetector:
    # A quotation of several sentences loses them as readily as any other text.
    return yasbd.BoundaryDetector(language, preserve_quote_and_paren=False)


def _ends_in_any_language(text: str) -> Iterator[int]:
    for gap in _SENTENCE_GAP.finditer(text):
        before = text[max(0, gap.start() - 8) : gap.start() + 1]
        if not (gap[1] or "").islower() and not _NO_END.search(before):
            yield gap.end()


def halves(text: str, anywhere: bool = False) -> list[str]:
    """Cut at the strongest pause near the middle. With none it stays whole, unless `anywhere`."""
    middle = len(text) // 2
    for pause, reach in _PAUSES if anywhere else _PAUSES[:-1]:
        ends = [m.end() for m in pause.finditer(text) if abs(m.end() - middle) < reach * middle]
        if cut := min(ends, key=lambda end: abs(end - middle), default=0):
            return [text[:cut], text[cut:]]
    return [text[:middle], text[middle:]] if anywhere and middle else [text]


def parts(text: str, tokens: Callable[[str], int], split_over: int, longest: int) -> list[str]:
    """Lines; sentences of a line over `split_over` tokens; halves of one still over `longest`."""
    found = []
    for line in text.splitlines(keepends=True):
        if tokens(line) <= min(split_over, longest):
            found.append(line)
        else:
            found += [part for one in sentences(line) for part in _halves(one, tokens, longest)]
    return found


def joined(parts: list[str], outputs: list[str]) -> str:
    """The parts' translations, with the space that followed each part."""
    gaps = (part[len(part.rstrip()) :] or " " for part in parts)
    return "".join(output + gap for output, gap in zip(outputs, gaps, strict=True)).strip()


def _halves(text: str, tokens: Callable[[str], int], longest: int) -> list[str]:
    if len(text) < 2 or tokens(text) <= longest:
        return [text]
    return [part for half in halves(text, True) for part in _halves(half, tokens, longest)]
