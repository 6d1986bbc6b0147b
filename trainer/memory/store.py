"""Every pair so far, on disk, by ordinal. Rows are only added, so redoing a stretch is harmless."""

import re
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

Span = tuple[int, int]  # ordinals; the end is exclusive
Gram = tuple[str, ...]
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\S")


class Entry(NamedTuple):
    ordinal: int  # how many pairs came before it
    id: str
    source: str
    target: str
    confirmed: bool = False  # a person sent it just now, and expects it back
    sound: bool = True  # fit to learn from


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def grams(text: str) -> list[Gram]:
    found = words(text)
    spans = ((start, n) for n in (1, 2, 3) for start in range(len(found) - n + 1))
    return list(dict.fromkeys(tuple(found[start : start + n]) for start, n in spans))


def plain(text: str) -> str:
    return " ".join(text.split())


def _hash(text: str) -> int:
    """A collision costs one useless look at a sentence."""
    return zlib.crc32(text.encode()) - (1 << 31)


class Store:
    def __init__(self, path: Path | None = None, traced: bool = True) -> None:
        """Without a path, it lasts as long as the object. Unless `traced`, it gets no traces."""
        self.traced = traced
        self._db = sqlite3.connect(path or "", timeout=60)
        self._db.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA cache_size = -65536;
            CREATE TABLE IF NOT EXISTS entries
                (ordinal INTEGER PRIMARY KEY, id, source, target, confirmed, sound, hash);
            CREATE INDEX IF NOT EXISTS by_id ON entries (id);
            CREATE INDEX IF NOT EXISTS by_source ON entries (hash);
            CREATE TABLE IF NOT EXISTS grams (hash, ordinal, PRIMARY KEY (hash, ordinal))
                WITHOUT ROWID;
            CREATE TABLE IF NOT EXISTS traces (ordinal INTEGER PRIMARY KEY, trace);
            CREATE TABLE IF NOT EXISTS retractions (id, position, ordinal,
                PRIMARY KEY (id, position)) WITHOUT ROWID;
            CREATE TABLE IF NOT EXISTS withdrawals (ordinal, cause, PRIMARY KEY (ordinal, cause))
                WITHOUT ROWID;
            CREATE INDEX IF NOT EXISTS unsound ON entries (ordinal) WHERE NOT sound;
        """)

    def add(self, entry: Entry, searchable: bool) -> None:
        row = (*entry, _hash(plain(entry.source)))
        self._db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        if searchable and entry.sound:
            rows = [(_hash(" ".join(gram)), entry.ordinal) for gram in grams(entry.source)]
            self._db.executemany("INSERT OR IGNORE INTO grams VALUES (?, ?)", rows)

    def entries(self, span: Span) -> Iterator[Entry]:
        """Newest first, as are the next three."""
        return self._entries("1", (), span)

    def with_id(self, segment_id: str, span: Span) -> Iterator[Entry]:
        return self._entries("id = ?", (segment_id,), span)

    def with_source(self, source: str, span: Span) -> Iterator[Entry]:
        source = plain(source)
        found = self._entries("hash = ?", (_hash(source),), span)
        return (entry for entry in found if plain(entry.source) == source)

    def with_gram(self, gram: Gram, span: Span, most: int) -> list[int]:
        query = (
            "SELECT ordinal FROM grams WHERE hash = ? AND ordinal >= ? AND ordinal < ? "
            "ORDER BY ordinal DESC LIMIT ?"
        )
        return [row[0] for row in self._db.execute(query, (_hash(" ".join(gram)), *span, most))]

    def retract(self, segment_id: str, position: int, ordinal: int) -> None:
        """Withdraws what the id named before `ordinal`. `position` is the log's, of the request."""
        row = (segment_id, position, ordinal)
        self._db.execute("INSERT OR IGNORE INTO retractions VALUES (?, ?, ?)", row)

    def retracted(self, entry: Entry, before_position: float) -> bool:
        query = "SELECT 1 FROM retractions WHERE id = ? AND position < ? AND ordinal > ?"
        return bool(self._db.execute(query, (entry.id, before_position, entry.ordinal)).fetchall())

    def withdraw(self, ordinal: int, cause: int) -> None:
        """Sets aside a pair that had seemed sound, for every past that holds a later one."""
        self._db.execute("INSERT OR IGNORE INTO withdrawals VALUES (?, ?)", (ordinal, cause))

    def withdrawn(self, ordinal: int, causes: Span) -> bool:
        query = "SELECT 1 FROM withdrawals WHERE ordinal = ? AND cause >= ? AND cause < ?"
        return bool(self._db.execute(query, (ordinal, *causes)).fetchall())

    def set_aside(self, span: Span, most: int) -> list[int]:
        """The latest ordinals that are unsound or withdrawn."""
        query = (
            "SELECT ordinal FROM entries WHERE NOT sound AND ordinal >= :a AND ordinal < :b UNION "
            "SELECT ordinal FROM withdrawals WHERE ordinal >= :a AND cause < :b "
            "ORDER BY ordinal DESC LIMIT :most"
        )
        values = {"a": span[0], "b": span[1], "most": most}
        return [row[0] for row in self._db.execute(query, values)]

    def trace(self, ordinal: int) -> bytes | None:
        rows = self._db.execute("SELECT trace FROM traces WHERE ordinal = ?", (ordinal,)).fetchall()
        return rows[0][0] if rows else None

    def add_trace(self, ordinal: int, trace: bytes) -> None:
        self._db.execute("INSERT OR REPLACE INTO traces VALUES (?, ?)", (ordinal, trace))

    def keep_traces(self, spans: Iterable[Span]) -> None:
        """Drops those before or between the spans."""
        start = 0
        for first, end in sorted(spans):
            query = "DELETE FROM traces WHERE ordinal >= ? AND ordinal < ?"
            self._db.execute(query, (start, first))
            start = max(start, end)

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()

    def _entries(self, condition: str, values: tuple[object, ...], span: Span) -> Iterator[Entry]:
        query = (
            "SELECT ordinal, id, source, target, confirmed, sound FROM entries "
            f"WHERE {condition} AND ordinal >= ? AND ordinal < ? ORDER BY ordinal DESC"
        )
        return map(Entry._make, self._db.execute(query, (*values, *span)))
