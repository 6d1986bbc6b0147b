"""`keepup translate`: a line out for each line in."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from itertools import count

from consumers.errors import RunError
from streams.segments import LONGEST_TEXT
from trainer.translator import Translation

logger = logging.getLogger(__name__)


def translate(translate_all: Callable[[list[str]], list[Translation]], as_json: bool) -> None:
    numbers = count(1)
    for lines in _arrivals():
        done = translate_all([line.removesuffix("\r") for line in lines])
        for translation, number in zip(done, numbers, strict=False):
            if as_json:
                record = {"translation": translation.text, **translation.details()}
                line = json.dumps(record, ensure_ascii=False)
            else:
                line = " ".join(translation.text.splitlines())
                for warning in translation.warnings:
                    logger.warning("line %d: %s", number, warning.text)
            sys.stdout.buffer.write(line.encode() + b"\n")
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
