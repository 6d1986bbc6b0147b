"""Two files of which one translates the other: line by line, or as subtitles."""

import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

lazy import srt

from producers.errors import InputError, logger
from producers.languages import Pair, is_known, language
from producers.tables.cells import Cells
from producers.tables.columns import words_of
from producers.text import TextFile
from producers.units import Unit

_SIDES = {"source": 0, "src": 0, "target": 1, "tgt": 1, "trg": 1, "cible": 1}
_SLACK = timedelta(seconds=0.5)  # between the times of a subtitle and of its translation
_MOST_JOINED = 3  # subtitles, where the other language shows the same words as fewer
_STYLE = re.compile(r"</?(?:[biu]|font[^<>]*)>|\{\\[^{}]*\}", re.IGNORECASE)


class _Cue(NamedTuple):
    start: timedelta
    end: timedelta
    text: str
    line: int


def in_order(first: TextFile, second: TextFile, pair: Pair) -> tuple[TextFile, TextFile]:
    """Source first, unless their names say otherwise."""
    named = named_sides(first.path, second.path, pair)
    if all(named) and sorted(named) != sorted(pair):
        raise InputError(
            f"{first.path} and {second.path} are {named[0]} and {named[1]}, not {'-'.join(pair)}"
        )
    swapped = pair[0] != pair[1] and (named[0] == pair[1] or named[1] == pair[0])
    return (second, first) if swapped else (first, second)


def named_sides(first: Path, second: Path, pair: Pair) -> list[str]:
    """Each file's language, or "", from what differs in their names, or else in their folders'."""
    same_name = first.name == second.name
    names = [path.parent.name if same_name else path.name for path in (first, second)]
    words = [words_of(re.sub(r"(?i)(\.txt|\.srt)?(\.gz)?$", "", name)) for name in names]
    own = [list(side) for side in words]
    for end in (0, -1):
        while all(own) and own[0][end].lower() == own[1][end].lower():
            own[0].pop(end)
            own[1].pop(end)
    named = [_language_among(side, pair) for side in own]
    if all(named) or not all(own):  # as in film.srt and film.fr.srt
        return named
    # A language in only one of two names may be a word, as in guide_en_ligne. One that both names
    # have shows two files of one side, as in a.en b.en a.fr b.fr.
    shared = {language(word, pair) for word in set(words[0]) & set(words[1])} & set(pair)
    at_an_end = {language(side[end], pair) for side in words for end in (0, -1)}
    return [*shared] * 2 if len(shared) == 1 and shared <= at_an_end else ["", ""]


def _language_among(words: list[str], pair: Pair) -> str:
    codes = {word: language(word, pair) for word in words}
    codes |= {word: pair[_SIDES[word.lower()]] for word in words if word.lower() in _SIDES}
    ours = [word for word in words if codes[word] in pair]
    others = [word for word in words[:1] + words[-1:] if is_known(codes[word])]
    # Names come first, as in rapport_en_francais.
    return codes.get(min(ours + others, key=lambda word: len(word) < 4, default=""), "")


def aligned_cells(source: TextFile, target: TextFile) -> Iterator[Cells]:
    for number, (one, other) in enumerate(zip_longest(source.lines(), target.lines()), 1):
        if (one is None or other is None) and (one or other).strip():
            counts = [sum(1 for _ in file.lines()) for file in (source, target)]
            raise InputError(
                f"{source.path} has {counts[0]} lines, and {target.path} has {counts[1]}"
            )
        one, other = (one or "").strip(), (other or "").strip()
        if one or other:
            yield number, one, other, "", "", "", ""


def subtitle_units(source: TextFile, target: TextFile) -> Iterator[Unit]:
    """Subtitles are paired by their times, as one that is missing would shift all the rest."""
    sides = _cues(source), _cues(target)
    units, total, lone = [], sum(map(len, sides)), 0
    while all(sides):
        if counts := _shown_together(*sides):
            ours, theirs = ([side.pop() for _ in range(counts[i])] for i, side in enumerate(sides))
            texts = [" ".join(cue.text for cue in side) for side in (ours, theirs)]
            units.append(Unit(ours[0].line, texts[0], texts[1]))
        else:
            min(sides, key=lambda side: side[-1].start).pop()
            lone += 1
    lone += sum(map(len, sides))
    if 2 * lone > total:  # then the few that agree do so by chance
        raise InputError(f"{source.path} and {target.path}: most subtitles differ in their times")
    if lone:
        logger.warning("%s: subtitles in one language only are left out: %d", source.path, lone)
    return iter(units)


def _shown_together(ours: list[_Cue], theirs: list[_Cue]) -> tuple[int, int] | None:
    """How many of each side's next subtitles start and end at the same times."""
    if abs(ours[-1].start - theirs[-1].start) <= _SLACK:
        for n, one in enumerate(reversed(ours[-_MOST_JOINED:]), 1):
            for m, other in enumerate(reversed(theirs[-_MOST_JOINED:]), 1):
                if abs(one.end - other.end) <= _SLACK:
                    return n, m
    return None


def _cues(file: TextFile) -> list[_Cue]:
    """Latest first, so that the next is cheap to take."""
    lines = list(file.lines())
    timed = iter([number for number, line in enumerate(lines, 1) if "-->" in line])
    try:
        cues = [
            _Cue(one.start, one.end, " ".join(_STYLE.sub("", one.content).split()), next(timed, 1))
            for one in srt.parse("".join(lines))
        ]
    except (srt.SRTParseError, ValueError, OverflowError) as error:
        found = getattr(error, "unmatched_content", str(error)).strip()[:40]
        raise InputError(f"{file.path}: not SRT subtitles at {found!r}") from error
    if not cues:
        raise InputError(f"{file.path}: no subtitles")
    return sorted((cue for cue in cues if cue.text), key=lambda cue: cue.start)[::-1]
