"""A finished translation as the pairs of sentences that the memory and training see."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

import regex

from streams.alignment import align
from trainer.text.capitals import ordinary_case
from trainer.text.protected import STAND_IN, Protected, Sentence, plain
from trainer.text.reader import Reader

_FIRST = 0xF0000  # each distinct protected word is one private character while sentences are paired
_OWN = regex.compile("[\U000f0000-\U000fffff]")

# Most pairs are one sentence with nothing to protect, and an import has millions. These tell most
# of them at a glance: letters and figures, single spaces, and marks only where prose has them.
_PROSE = r"""(?!\w{1,5}[.)]\ (?<!Mr\.\ ))[^\W\d_](?:
    [A-Za-zÀ-ÖØ-öø-ÿœ0-9,;:"«»’\u00a0]++ | \ (?=[^\s/]) | [-'(](?![-')]) | \) | \$(?![^\d\ .,])
    | (?<=[\d\ \u00a0])%(?![\w%(@#+.-]) | (?<=\d)\.\d++(?!\.\d) | [.?!]\Z | STOP
)*+"""
_SOURCE = re.compile(_PROSE.replace("STOP", r"(?:(?<=\bM[rs])|(?<=\b[Hh]on))\.\ (?=\w)"), re.X)
_TARGET = re.compile(_PROSE.replace("STOP", r"(?:(?<=\ p)|(?<=\bM))\.\ (?=\w)"), re.X)


def learned_as(source: str, target: str, reader: Reader) -> list[tuple[str, str]]:
    """Each source is what the translator will ask the model for when it meets that sentence."""
    if _is_plain(source, target, reader):
        return [(source, target)]
    return _taken_apart(source, target, reader)


@lru_cache(5000)  # headings and speakers' names come again and again
def _taken_apart(source: str, target: str, reader: Reader) -> list[tuple[str, str]]:
    ones = Protected(source, reader).sentences
    others = Protected(target, reader, translates=source).sentences
    if not (ones and others):
        return [(plain(source) or source, plain(target) or target)]
    owns: dict[str, str] = {}

    def marked(text: str, sentence: Sentence) -> str:
        def own(stand_in: regex.Match[str]) -> str:
            return owns.setdefault(sentence.words[int(stand_in[1]) - 1], chr(_FIRST + len(owns)))

        return STAND_IN.sub(own, text) + " "

    # Capitals that the source does not account for are the translator's wording.
    recase = any(each.in_capitals for each in ones)
    targets = [
        ordinary_case(each.as_written, reader.target, titled=False)
        if recase and each.in_capitals
        else each.as_written
        for each in others
    ]
    sides = (
        [marked(each.source, each) for each in ones],
        list(map(marked, targets, others, strict=True)),
    )
    raws = {own: raw for raw, own in owns.items()}
    return [_with_stand_ins(one, other, raws) for one, other in align(*sides)]


def _is_plain(source: str, target: str, reader: Reader) -> bool:
    if source.isupper() or not (_SOURCE.fullmatch(source) and _TARGET.fullmatch(target)):
        return False
    return source.isascii() or all(map(reader.reads, set(source)))


def _with_stand_ins(source: str, target: str, raws: dict[str, str]) -> tuple[str, str]:
    """Where the translator changed a protected word, such as a link's language, all are spelled."""
    owns = _OWN.findall(source)
    if Counter(owns) != Counter(_OWN.findall(target)):
        one, other = (plain(_OWN.sub(lambda own: raws[own[0]], each)) for each in (source, target))
        return one, other

    def numbered(text: str) -> str:
        numbers = defaultdict(list)
        for number, own in reversed(list(enumerate(owns, 1))):
            numbers[own].append(number)
        return _OWN.sub(lambda own: f"[{numbers[own[0]].pop()}]", text)

    return numbered(source), numbered(target)
