"""How long a sentence waits for what the memory has yet to work out. Only a server sets a limit."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_seconds = ContextVar("patience", default=math.inf)  # each thread has its own


@contextmanager
def limited(seconds: float) -> Iterator[None]:
    with _seconds.set(seconds):
        yield


def deadline(sentences: int = 1) -> float:
    """On the monotonic clock, for work that begins now."""
    return time.monotonic() + _seconds.get() * max(1, sentences)
