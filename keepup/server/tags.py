"""Inline tags: taken out of what a model reads and learns, and put back into what it writes."""

import html
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html.entities import html5
from itertools import pairwise

from rapidfuzz import fuzz

from streams.tags import find_tags, is_block, is_placeholder

MOST_SPANS = 8  # of a text that are translated alone, to see where their tags belong
LONGEST_SPAN = 300  # characters
ALIKE = 75  # of 100: how well a span's translation must match a part of the whole's
NEARBY = 4  # gaps on either side of a tag's estimated place that are considered

_ENTITY = re.compile(r"&(#\d{1,7};|#[xX][0-9a-fA-F]{1,6};|\w{1,32};)")
_APART = r"""[.,;:!?()\[\]"'«»“”’\u3000-\u30ff\u3400-\u9fff\uff00-\uff65]"""  # without a space
_GAP = re.compile(rf"\s+|\A|\Z|(?<={_APART})|(?<=\S)(?={_APART})")


@dataclass(frozen=True)
class _Run:
    """Tags that stand together between two pieces of text, at `start:end` of the plain text."""

    start: int
    end: int
    left: str  # those that touch the text before them
    right: str  # the rest


class Marked:
    """A text as a client sent it. `plain` is for the model; `restore` dresses its translation."""

    def __init__(self, text: str, declared_markup: bool = False) -> None:
        found = find_tags(text)
        self.tags = [tag[0] for tag in found]
        cuts = [0, *(edge for tag in found for edge in tag.span()), len(text)]
        pieces = [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
        # Where a bare < or & stands, as in "a < b", the sender does not escape, and nor do we.
        words = " ".join(pieces)
        bare = _ENTITY.sub(lambda entity: "" if _is_known(entity) else "&", words)
        looks_escaped = bool(found or bare != words) and not re.search("[<&]", bare)
        self._escaped = declared_markup or looks_escaped
        self._escapes_gt = "&gt;" in words
        if self._escaped:
            pieces = [_ENTITY.sub(_decoded, piece) for piece in pieces]
        self.plain, self._head, self._tail = "", "", ""
        self._runs: list[_Run] = []
        if found:
            self._take_apart(pieces, found)
        else:
            self.plain = pieces[0].strip()
        if not self.plain:
            self._head = text

    def _take_apart(self, pieces: list[str], tags: list[re.Match[str]]) -> None:
        run: list[str] = []  # the spaces and tags since the last word
        parted = False
        for piece, tag in zip(pieces, [*tags, None], strict=True):
            if words := piece.strip():
                lead, _, trail = piece.partition(words)
                run.append(lead)
                if self.plain:
                    self._add_run([part for part in run if part], parted)
                else:
                    self._head = "".join(run)
                self.plain += words
                run, parted = [trail], False
            else:
                run.append(piece)
            if tag:
                run.append(tag[0])
                parted = parted or _parts_words(tag)
        self._tail = "".join(run) if self.plain else ""

    def _add_run(self, run: list[str], parted: bool) -> None:
        spaces = [index for index, part in enumerate(run) if part.isspace()]
        openers = [index for index, part in enumerate(run) if not part.startswith("</")]
        cut = (spaces or openers or [len(run)])[0]
        space = run.pop(cut) if spaces else " " * parted
        start = len(self.plain)
        self._runs.append(_Run(start, start + len(space), "".join(run[:cut]), "".join(run[cut:])))
        self.plain += space

    def has_tags_of(self, other: "Marked") -> bool:
        return Counter(other.tags) <= Counter(self.tags)

    @property
    def spans(self) -> list[str]:
        """Phrases that tags enclose."""
        return [self.plain[start:end] for start, end in self._enclosed()]

    def _enclosed(self) -> list[tuple[int, int]]:
        if not self._runs:
            return []
        size = len(self.plain)
        runs = [_Run(0, 0, "", self._head), *self._runs, _Run(size, size, self._tail, "")]
        return [
            (before.end, after.start)
            for before, after in pairwise(runs)
            if "<" in before.right and "<" in after.left and after.start - before.end < LONGEST_SPAN
        ][:MOST_SPANS]

    def restore(self, output: str, span_outputs: Sequence[str] = ()) -> str:
        """Tags keep their order, so they nest as they did."""
        if self.tags and not self._escaped and find_tags(output):  # the model made some up
            output = Marked(output).plain
        parts, done = [self._head], 0
        for run, (start, end) in zip(self._runs, self._places(output, span_outputs), strict=True):
            parts += [self._encoded(output[done:start]), run.left, output[start:end], run.right]
            done = end
        return "".join([*parts, self._encoded(output[done:]), self._tail])

    def _places(self, output: str, span_outputs: Sequence[str]) -> Iterator[tuple[int, int]]:
        """A gap of the output for each run: near its estimated place, and like the one it left."""
        gaps = [gap.span() for gap in _GAP.finditer(output)] if self._runs else []
        sources, targets = zip(*self._anchors(output, span_outputs), strict=True)
        first = 0
        for run in self._runs:
            at = bisect_left(sources, run.start)
            share = (run.start - sources[at - 1]) / (sources[at] - sources[at - 1])
            estimate = targets[at - 1] + share * (targets[at] - targets[at - 1])
            near = max(bisect_left(gaps, (estimate,)), first)
            costs = [
                (self._misfit(run, output, *gaps[index]) + abs(gaps[index][0] - estimate), index)
                for index in range(max(near - NEARBY, first), min(near + NEARBY, len(gaps)))
            ]
            first = min(costs)[1] + 1 if costs else first
            yield gaps[first - 1] if costs else (len(output), len(output))

    def _misfit(self, run: _Run, output: str, start: int, end: int) -> int:
        """In characters: how far we would go to find a gap that is more like the run's own."""
        sides = []  # those that its tags touch
        if run.left or run.start == run.end:
            sides.append((self.plain[run.start - 1], output[start - 1 : start]))
        if run.right or run.start == run.end:
            sides.append((self.plain[run.end], output[end : end + 1]))
        unlike = sum(not (a == b or (a.isalnum() and b.isalnum())) for a, b in sides)
        return 3 * unlike + 2 * ((run.start < run.end) != (start < end))

    def _anchors(self, output: str, span_outputs: Sequence[str]) -> list[tuple[int, int]]:
        """Offsets that correspond in the plain text and its translation; both rise."""
        anchors, lower = [(0, 0)], output.lower()
        for (start, end), alone in zip(self._enclosed(), span_outputs, strict=False):
            done, span = anchors[-1][1], self.plain[start:end]
            # Models like to end a lone phrase with a full stop. Names often stay as they are.
            for phrase in (alone if span.endswith(".") else alone.rstrip("."), span):
                match = fuzz.partial_ratio_alignment(phrase.lower(), lower[done:])
                if match and match.score >= ALIKE:
                    # A run begins at the space before an opening tag.
                    opening = len(output[: done + match.dest_start].rstrip())
                    anchors.append((len(self.plain[:start].rstrip()), max(opening, done)))
                    anchors.append((end, done + match.dest_end))
                    break
        return [*anchors, (len(self.plain), len(output))]

    def _encoded(self, text: str) -> str:
        if not self._escaped:
            return text
        text = text.replace("&", "&amp;").replace("<", "&lt;")
        return text.replace(">", "&gt;") if self._escapes_gt else text


def translate_marked(
    sources: Sequence[Marked], translate: Callable[[list[str]], list[str]]
) -> list[tuple[str, str]]:
    """Each source's translation, plain and then with its tags."""
    texts = list({text: None for each in sources for text in (each.plain, *each.spans) if text})
    said = dict(zip(texts, translate(texts), strict=True)) | {"": ""}
    return [
        (said[each.plain], each.restore(said[each.plain], [said[span] for span in each.spans]))
        for each in sources
    ]


def _parts_words(tag: re.Match[str]) -> bool:
    neighbours = tag.string[tag.start() - 1 : tag.start()] + tag.string[tag.end() : tag.end() + 1]
    return is_block(tag) or (is_placeholder(tag) and neighbours.isalnum())


def _is_known(entity: re.Match[str]) -> bool:
    return entity[1].startswith("#") or entity[1] in html5


def _decoded(entity: re.Match[str]) -> str:
    return html.unescape(entity[0]) if _is_known(entity) else entity[0]
