"""How every keepup process starts, reports and ends."""

import gc
import logging
import os
import signal
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from consumers.errors import RunError
from producers.errors import InputError
from streams.errors import StreamError
from trainer.errors import ModelError

REFUSED = 2  # exit status; 1 is a crash
FORESEEN = (RunError, InputError, StreamError, ModelError)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the progress bar swaps it to print above itself.
        print(f"keepup: {record.getMessage()}", file=sys.stderr, flush=True)


@contextmanager
def guarded(level: int = logging.INFO, on_sigterm: int = 0) -> Iterator[None]:
    """Makes a foreseen failure one line, and SIGTERM an exit that closes everything."""
    # OpenMP reads this once, when torch loads. By default its threads spin while they wait for
    # each other, which is many times slower as soon as another program takes one of the cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.umask(0o077)  # nearly all that we write holds someone's sentences
    logging.basicConfig(handlers=[logging.NullHandler()], force=True)  # we tell libraries' news
    for package in ("keepup", "consumers", "streams", "trainer"):
        logger = logging.getLogger(package)
        logger.handlers = [_Stderr()]
        logger.setLevel(level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(on_sigterm))
    gc.set_threshold(20_000)  # records pass in their thousands, and none is part of a cycle
    try:
        yield
    except BrokenPipeError:  # as in `keepup read ... | head`
        raise
    except (*FORESEEN, OSError, sqlite3.Error) as error:
        print("keepup: error:", *_message(error).split("\n"), file=sys.stderr)
        sys.exit(REFUSED)


@contextmanager
def starting_up() -> Iterator[None]:
    """What is loaded now lasts, so the collector need not look at it, nor once more at the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _message(error: Exception) -> str:
    if isinstance(error, sqlite3.Error):
        return f"the run folder's SQLite files: {error}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
