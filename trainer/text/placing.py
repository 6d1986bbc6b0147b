"""Where formatting, which the model never saw, belongs in a translation."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz

ALIKE = 75  # of 100: how well a phrase's translation must match a part of the whole's
NEARBY = 4  # gaps on either side of a tag's estimated place that are considered

_APART = r"""[.,;:!?()\[\]"'«»“”’\u3000-\u30ff\u3400-\u9fff\uff00-\uff65]"""  # without a space
_GAP = re.compile(rf"\s+|\A|\Z|(?<={_APART})|(?<=\S)(?={_APART})")


class Run(NamedTuple):
    """Tags that stand together between two pieces of text, at `start:end` of the source."""

    start: int
    end: int
    left: str  # those that touch the text before them
    right: str  # the rest


class Phrase(NamedTuple):
    """A part of the source that tags enclose."""

    start: int
    end: int
    output: str  # its translation when it stands alone


def places(
    source: str, output: str, runs: Sequence[Run], phrases: Sequence[Phrase] = ()
) -> Iterator[tuple[int, int]]:
    """A gap of the output for each run: near its estimated place, and like the one it left.

    Runs keep their order, so tags nest as they did.
    """
    gaps = [gap.span() for gap in _GAP.finditer(output)] if runs else []
    sources, targets = zip(*_anchors(source, output, phrases), strict=True)
    first = 0
    for run in runs:
        at = max(bisect_left(sources, run.start), 1)
        share = (run.start - sources[at - 1]) / max(sources[at] - sources[at - 1], 1)
        estimate = targets[at - 1] + share * (targets[at] - targets[at - 1])
        near = max(bisect_left(gaps, (estimate,)), first)
        costs = [
            (_misfit(run, source, output, *gaps[index]) + abs(gaps[index][0] - estimate), index)
            for index in range(max(near - NEARBY, first), min(near + NEARBY, len(gaps)))
        ]
        first = min(costs)[1] + 1 if costs else first
        yield gaps[first - 1] if costs else (len(output), len(output))


def _misfit(run: Run, source: str, output: str, start: int, end: int) -> int:
    """In characters: how far we would go to find a gap that is more like the run's own."""
    sides = []  # those that its tags touch
    if run.left or run.start == run.end:
        sides.append((source[run.start - 1 : run.start], output[start - 1 : start]))
    if run.right or run.start == run.end:
        sides.append((source[run.end : run.end + 1], output[end : end + 1]))
    unlike = sum(not (a == b or (a.isalnum() and b.isalnum())) for a, b in sides)
    other_line = ("\n" in source[run.start : run.end]) != ("\n" in output[start:end])
    return 3 * unlike + 2 * ((run.start < run.end) != (start < end)) + 100 * other_line


def _anchors(source: str, output: str, phrases: Sequence[Phrase]) -> list[tuple[int, int]]:
    """Offsets that correspond in the source and its translation; both rise."""
    anchors, lower = [(0, 0)], output.lower()
    for start, end, alone in phrases:
        done, phrase = anchors[-1][1], source[start:end]
        # Models like to end a lone phrase with a full stop. Names often stay as they are.
        for wanted in (alone if phrase.endswith(".") else alone.rstrip("."), phrase):
            match = fuzz.partial_ratio_alignment(wanted.lower(), lower[done:])
            if wanted and match and match.score >= ALIKE:
                # A run begins at the space before an opening tag.
                opening = len(output[: done + match.dest_start].rstrip())
                anchors.append((len(source[:start].rstrip()), max(opening, done)))
                anchors.append((end, done + match.dest_end))
                break
    return [*anchors, (len(source), len(output))]
