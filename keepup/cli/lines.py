"""`keepup translate`: a line out for each line in."""

import os
import sys
from collections.abc import Callable, Iterator

from consumers.errors import RunError
from keepup.server.tags import Marked, translate_marked
from streams.segments import LONGEST_TEXT


def translate(translate_all: Callable[[list[str]], list[str]]) -> None:
    for lines in _arrivals():
        # A line without tags goes as it is, since a model may expect &apos; and the like.
        marked = {line: each for line in lines if "<" in line and (each := Marked(line)).tags}
        plain = [line for line in lines if line not in marked]
        outputs = dict(zip(plain, translate_all(plain), strict=True))
        dressed = translate_marked(list(marked.values()), translate_all)
        outputs |= zip(marked, (output for _, output in dressed), strict=True)
        for output in map(outputs.__getitem__, lines):
            sys.stdout.buffer.write(" ".join(output.splitlines()).encode() + b"\n")
        sys.stdout.buffer.flush()


def _arrivals() -> Iterator[list[str]]:
    """Whatever lines have come: many from a file, and one from a person who awaits its answer."""
    rest, number = b"", 0
    while (chunk := os.read(sys.stdin.fileno(), 1 << 18)) or rest:
        *whole, rest = (rest + (chunk or b"\n")).split(b"\n")
        lines = []
        for line in whole:
            number += 1
            try:
                lines.append(line.decode("utf-8-sig"))
            except UnicodeDecodeError as error:
                raise RunError(f"standard input, line {number}: not UTF-8") from error
            _check_length(len(lines[-1]), number)
        _check_length(len(rest) // 4, number + 1)
        yield lines


def _check_length(characters: int, number: int) -> None:
    if characters > LONGEST_TEXT:
        raise RunError(f"standard input, line {number}: over {LONGEST_TEXT:,} characters")
