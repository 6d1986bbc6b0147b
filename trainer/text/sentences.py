"""Long texts into parts that a sentence-level model translates whole."""

import re
from collections.abc import Callable

LONGEST_PART = 200  # tokens; models rarely saw more in training, and then leave words out

# A full stop ends no sentence after an initial, a title (Mr., MM., Mme., hon.) or a.m.
_NO_END = re.compile(r"(?:\b[A-Z]\w{0,2}|\b(?:hon|no|art|etc|vs|cf|Prof)|\b\w\.\w)\.$")
_SENTENCE_GAP = re.compile(r"(?:[.!?…](?:\s?[\"'»”’)\]])*\s+(?=[\"'«“‘(\[¿¡]?\s?(\w))|[。！？]\s*)")


def sentences(text: str) -> list[str]:
    """Each keeps the space after it, so that they add up to the text."""
    found, start = [], 0
    for gap in _SENTENCE_GAP.finditer(text):
        before = text[max(0, gap.start() - 8) : gap.start() + 1]
        if not (gap[1] or "").islower() and not _NO_END.search(before):
            found.append(text[start : gap.end()])
            start = gap.end()
    return [*found, text[start:]] if start < len(text) else found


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
    middle = len(text) // 2
    cut = middle
    for gap in (r"[;:]\s+", r",\s+", r"\s+"):
        ends = [m.end() for m in re.finditer(gap, text) if abs(m.end() - middle) < middle / 2]
        if ends:
            cut = min(ends, key=lambda end: abs(end - middle))
            break
    return _halves(text[:cut], tokens, longest) + _halves(text[cut:], tokens, longest)


def learned_as(source: str, target: str) -> list[tuple[str, str]]:
    """A pair as the memory and training see it."""
    return [(source, target)]
