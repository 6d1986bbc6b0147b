"""How long a sentence waits for what the memory has yet to work out. Only a server sets a limit."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ONE_PAIR = 0.05  # seconds; enough to read the best match, such as a fresh edit
type Check = Callable[[], bool]
_limits = ContextVar[tuple[float, Check]]("patience", default=(math.inf, bool))  # for each thread


@contextmanager
def limited(seconds: float, in_a_hurry: Check = bool) -> Iterator[None]:
    with _limits.set((seconds, in_a_hurry)):
        yield


def begin(sentences: int = 1, least: float = 0) -> Check:
    """For work that begins now: whether there is time for some more.

    Each sentence gets the `least` seconds even in a hurry.
    """
    (seconds, in_a_hurry), start = _limits.get(), time.monotonic()

    def lasts() -> bool:
        each = (time.monotonic() - start) / max(1, sentences)
        return each < seconds and (each < least or not in_a_hurry())

    return lasts
