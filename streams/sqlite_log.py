"""The embedded log: a table for each topic, in one SQLite file."""

import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from streams.errors import StreamError
from streams.log import TOPICS, Entry, Log, Record, Topic
from streams.sqlite import Database

PAGE = 2000  # records read at a time
_as_record = partial(tuple.__new__, Record)  # Record._make, without a Python call for each row


class SqliteLog:
    def __init__(self, path: Path, identity: str | None = None) -> None:
        """A new file takes the `identity` of the log that it is to be a copy of."""
        self._db = Database(path)
        self._db.rows("PRAGMA page_size = 32768")  # far fewer writes for a long input
        columns = "position INTEGER PRIMARY KEY, written REAL, key BLOB, value BLOB"
        identity = identity or uuid.uuid4().hex[:16]
        self._db.define(
            "".join(f"CREATE TABLE IF NOT EXISTS {topic} ({columns});" for topic in TOPICS)
            + f"CREATE TABLE IF NOT EXISTS log AS SELECT '{identity}' AS identity"
        )
        self.identity = self._db.value("SELECT identity FROM log")
        self._path, self._inode = path, path.stat().st_ino

    def append(self, topic: Topic, entries: Sequence[Entry]) -> None:
        def insert() -> None:
            # sqlite3 looks for an adapter for each bytes object, but not for a bytearray.
            rows = [
                (position, key and bytearray(key), bytearray(value))
                for position, (key, value) in enumerate(entries, self.end(topic))
            ]
            self._db.each(f"INSERT INTO {topic} VALUES (?, {time.time()}, ?, ?)", rows)

        self._db.write(insert)
        # SQLite goes on writing to a file that was deleted, and nobody could ever read that.
        if not self._path.exists() or self._path.stat().st_ino != self._inode:
            raise StreamError(f"{self._path}: the log was deleted or replaced while in use")

    def put(self, topic: Topic, records: Iterable[Record]) -> None:
        """Each at its own position, in the place of any that is there. All are written, or none."""
        self._db.write(lambda: self._db.each(f"REPLACE INTO {topic} VALUES (?, ?, ?, ?)", records))

    def end(self, topic: Topic) -> int:
        return self._db.value(f"SELECT max(position) + 1 FROM {topic}") or 0

    def poll(self, topic: Topic, start: int, timeout: float = 0) -> list[Record]:
        deadline = time.monotonic() + timeout
        while not (found := self._page(topic, start, start + PAGE)) and time.monotonic() < deadline:
            time.sleep(0.1)
        return found

    def scan(self, topic: Topic, start: int, end: int) -> Iterator[Record]:
        for first in range(start, end, PAGE):
            yield from self._page(topic, first, min(first + PAGE, end))

    def close(self) -> None:
        self._db.close()

    def _page(self, topic: Topic, start: int, end: int) -> list[Record]:
        query = f"SELECT * FROM {topic} WHERE position >= ? AND position < ? ORDER BY position"
        return list(map(_as_record, self._db.rows(query, start, end)))


def copy_log(log: Log, path: Path) -> None:
    """Of a log in use. Each topic is made from the one before, so the last is measured first."""
    ends = {topic: log.end(topic) for topic in reversed(TOPICS)}
    with closing(SqliteLog(path, log.identity)) as copy:
        for topic, end in ends.items():
            copy.put(topic, log.scan(topic, 0, end))
