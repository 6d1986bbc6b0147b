"""What the server last answered for each source, so that its correction can be scored on that."""

import hashlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from streams.segments import LONGEST_TEXT, Segment
from streams.sqlite import Derived
from trainer.text.protected import plain

MOST, LONGEST_KEPT = 100_000, 30 * 24 * 3600  # answers; seconds


class Shown:
    """On disk, since a file that is saved tomorrow may correct what was asked today."""

    def __init__(self, folder: Path) -> None:
        self._db = Derived(folder / "shown.sqlite")
        self._db.define("""
            CREATE TABLE IF NOT EXISTS shown (source UNIQUE, output, time);
            CREATE INDEX IF NOT EXISTS by_time ON shown (time);""")

    def note(self, answers: Iterable[tuple[str, str]]) -> None:
        """Each source with its output."""
        now, outputs = time.time(), ((_key(source), plain(output)) for source, output in answers)
        rows = [(key, output, now) for key, output in outputs if 0 < len(output) <= LONGEST_TEXT]

        def write() -> None:
            self._db.each("REPLACE INTO shown VALUES (?, ?, ?)", rows)
            self._db.rows(
                "DELETE FROM shown WHERE rowid <= (SELECT max(rowid) FROM shown) - ?", MOST
            )
            self._db.rows("DELETE FROM shown WHERE time < ?", now - LONGEST_KEPT)

        self._db.write(write)

    def fill_in(self, edit: Segment) -> Segment:
        query = "SELECT output FROM shown WHERE source = ?"
        edit.served = self._db.value(query, _key(edit.source))
        edit.shown = edit.shown or edit.served
        return edit

    def used(self, edits: Iterable[Segment]) -> None:
        """Once these are in the log. An answer is scored against one correction."""
        if rows := [(_key(edit.source),) for edit in edits if edit.served]:
            self._db.write(lambda: self._db.each("DELETE FROM shown WHERE source = ?", rows))

    def erase(self, sources: Iterable[str], repeats: Callable[[str], bool]) -> None:
        """The answers for some sources, and any other that `repeats` a text."""
        keys = {*map(_key, sources)}
        rows = self._db.rows("SELECT source, output FROM shown")
        gone = [(key,) for key, output in rows if key in keys or repeats(output)]
        self._db.write(lambda: self._db.each("DELETE FROM shown WHERE source = ?", gone))

    def close(self) -> None:
        self._db.close()


def _key(source: str) -> bytes:
    """A tool may send a source back with other tags or spaces."""
    return digest(" ".join(plain(source).split()))


def digest(*texts: str) -> bytes:
    return hashlib.blake2b("\0".join(map(str.strip, texts)).encode(), digest_size=12).digest()
