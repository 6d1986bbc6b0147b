"""Plain text, Markdown and subtitles."""

import re
import textwrap
from itertools import accumulate
from pathlib import Path

import regex
lazy from markdown_it import MarkdownIt

from producers.documents import web
from producers.documents.pieces import Fill, Piece, as_unicode, line_end, read_text
from producers.languages import Pair

# A line goes on in the next where it was only wrapped: no stop ends it, and no capital follows.
_LINE = regex.compile(r"\S(?:[^\r\n]|(?<![.!?:;\s]) ?(?:\r\n?+|\n)[ \t]*+(?=\p{Ll}{2}|\p{Ll} ))*")
_WRAP = re.compile(r"[ \t]*[\r\n]+[ \t]*")
_CUE = re.compile(r"(-->[^\r\n]*\r?\n)((?:[ \t]*\S[^\r\n]*(?:\r?\n(?![ \t]*\d+\s*\n.*-->))?)+)")
_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)[\r\n].*?[\r\n]\1", re.S)
SUBTITLE_WIDTH = 42  # characters


def plain(path: Path, pair: Pair, fill: Fill) -> bytes:
    text, encoding = read_text(path, pair)
    return as_unicode(_LINE.sub(lambda line: _unwrapped(line[0], fill) or line[0], text), encoding)


def subtitles(path: Path, pair: Pair, fill: Fill) -> bytes:
    text, encoding = read_text(path, pair)
    text = text.replace(newline := line_end(text), "\n")

    def speech(lines: str) -> str:
        done = _unwrapped(lines, fill)
        parts = textwrap.wrap(
            done or "", SUBTITLE_WIDTH, break_long_words=False, break_on_hyphens=False
        )
        return "\n".join(parts) or lines

    def cue(found: re.Match[str]) -> str:
        lines = found[2].rstrip()
        speakers = re.split(r"\r?\n(?=(?:<\w+>)?[-–])", lines)
        return found[1] + "\n".join(map(speech, speakers)) + found[2][len(lines) :]

    return as_unicode(_CUE.sub(cue, text).replace("\n", newline), encoding)


def markdown(path: Path, pair: Pair, fill: Fill) -> bytes:
    """The parser says which lines hold prose. The translator itself protects inline syntax."""
    text, encoding = read_text(path, pair)
    starts = [0, *accumulate(map(len, re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", text)))]
    front = _FRONT_MATTER.match(text)
    done = cursor = front.end() if front else 0
    out = [text[:done]]
    for token in MarkdownIt("commonmark").enable("table").parse(text):
        if token.type not in ("inline", "html_block") or not token.map:
            continue
        start, end = (starts[line] for line in token.map)
        if start < (front.end() if front else 0):
            continue
        if token.type == "html_block":
            out += [text[done:start], web.with_translations(text[start:end], fill)]
            done = cursor = end
            continue
        for run in re.split(r"(?: {2,}|\\)\n", token.content):  # a hard break stays one
            lines = [re.escape(line.strip()).replace(r"\|", r"\\?\|") for line in run.split("\n")]
            found = re.compile(r"[\s>]+".join(lines)).search(text, max(cursor, start), end)
            if not found:
                continue
            cursor = found.end()
            source = found[0] if len(lines) == 1 else run
            if translation := _unwrapped(source, fill):
                out += [text[done : found.start()], translation]
                done = cursor
    return as_unicode("".join(out) + text[done:], encoding)


def _unwrapped(lines: str, fill: Fill) -> str | None:
    return fill(Piece(_WRAP.sub(" ", lines)))
