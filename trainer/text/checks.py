"""What can be seen to be wrong with a translation, from its source alone."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import regex

from trainer.text import figures
from trainer.text.glossary import Use, holds
from trainer.text.protected import STAND_IN

Kind = Literal["figure", "protected", "term", "omission", "repetition"]

# How many characters a language takes for one of English. Others are taken to need as many.
_LENGTHS = {"de": 1.15, "es": 1.12, "fr": 1.15, "it": 1.1, "nl": 1.1, "pt": 1.08, "ro": 1.08}
SHORTEST, LONGEST = 0.68, 1.8  # times the expected length
SLACK = 12  # characters, since short sentences vary most
_TOKEN = regex.compile(r"\w+|\S")
_STUTTER = regex.compile(r"(\p{L}{1,6}?)\1{4}")


class Fault(NamedTuple):
    kind: Kind
    text: str  # for the translator who is warned


def faults(
    source: str, output: str, pair: tuple[str, str], uses: Sequence[Use] = ()
) -> list[Fault]:
    """The source and the output have stand-ins for protected text."""
    found = []
    wanted, written = (Counter(STAND_IN.findall(text)) for text in (source, output))
    for number in (wanted - written) + (written - wanted):
        found.append(Fault("protected", f"[{number}] may be in the wrong place"))
    difference = figures.compare(source, output, pair)
    for figure in difference.lost:
        found.append(Fault("figure", f"{source[figure.start : figure.end]} is missing"))
    found += [Fault("figure", f"{word} is missing") for word in difference.lost_words]
    for figure in difference.invented:
        found.append(Fault("figure", f"{output[figure.start : figure.end]} is not in the source"))
    found += term_faults(output, uses)
    expected = _width(source) * _LENGTHS.get(pair[1], 1) / _LENGTHS.get(pair[0], 1)
    if _loops(source, output) or _width(output) > LONGEST * expected + 2 * SLACK:
        found.append(Fault("repetition", "the translation repeats itself, or says too much"))
    elif _width(output) < SHORTEST * expected - SLACK or not any(map(str.isalpha, output)):
        found.append(Fault("omission", "part of the source may be left out"))
    return found


def term_faults(output: str, uses: Sequence[Use]) -> list[Fault]:
    missed = dict.fromkeys((use.term, use.targets[0]) for use in uses if not holds(output, use))
    return [Fault("term", f"{term} is not translated as {target}") for term, target in missed]


def figure_errors(source: str, reference: str, output: str) -> tuple[bool, bool]:
    """Whether the output has a figure that is in neither text, and whether it lacks one of both.

    Only digits count, without their separators.
    """
    ours, theirs, written = (
        {*map(figures.value, figures.figures(t))} for t in (source, reference, output)
    )
    return bool(written - ours - theirs), bool(ours & theirs - written)


def _width(text: str) -> float:
    """A Chinese, Japanese or Korean character says as much as a few letters."""
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(c) == "W" for c in text)
    return len(text) + 1.5 * wide


def _loops(source: str, output: str) -> bool:
    stutters = _STUTTER.search(output) and not _STUTTER.search(source)
    return bool(stutters) or _most_repeats(output) > max(_most_repeats(source), 2)


def _most_repeats(text: str) -> int:
    """How often in a row any run of up to eight words comes. Figures and dots rightly repeat."""
    tokens, most = _TOKEN.findall(text.lower().replace("...", "…")), 1
    for size in range(1, 9):
        same = 0
        for token, earlier in zip(tokens[size:], tokens, strict=False):
            same = same + 1 if token == earlier and token != "000" else 0
            most = max(most, 1 + same // size)
    return most
