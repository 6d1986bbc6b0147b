"""Which ids and sources came before, on disk so that memory stays flat."""

import hashlib
import json
import sqlite3
from pathlib import Path
from typing import NamedTuple

from trainer.memory.store import words

MOST_COMMON = 200_000  # words held in memory


class History(NamedTuple):
    duplicate: bool  # its id last came with this very text
    revises: int | None  # the position at which its id last came, with other text
    repeat: bool  # its source came before
    second_uses: frozenset[str] = frozenset()  # its target's words that came in just one before


class Seen:
    """Answers depend only on earlier positions, so redoing a stretch after a crash is harmless."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript("""
            CREATE TABLE IF NOT EXISTS ids (id, position, text, PRIMARY KEY (id, position))
                WITHOUT ROWID;
            CREATE TABLE IF NOT EXISTS sources (source PRIMARY KEY, position) WITHOUT ROWID;
            CREATE TABLE IF NOT EXISTS words (word PRIMARY KEY, first, second) WITHOUT ROWID;
        """)
        self._common: dict[str, int] = {}  # words, and where each came a second time

    def note(self, position: int, segment_id: str, source: str, target: str) -> History:
        text, source_hash = _digest(f"{source}\0{target}"), _digest(source)
        earlier = self._db.execute(
            "SELECT position, text FROM ids WHERE id = ? AND position < ? "
            "ORDER BY position DESC LIMIT 1",
            (segment_id, position),
        ).fetchone()
        if earlier and earlier[1] == text:
            return History(True, None, True)
        self._db.execute("INSERT OR IGNORE INTO ids VALUES (?, ?, ?)", (segment_id, position, text))
        self._db.execute("INSERT OR IGNORE INTO sources VALUES (?, ?)", (source_hash, position))
        query = "SELECT position FROM sources WHERE source = ?"
        (first,) = self._db.execute(query, (source_hash,)).fetchone()
        return History(
            False, earlier and earlier[0], first < position, self._count(position, target)
        )

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM ids").fetchone() is None

    def _count(self, position: int, target: str) -> frozenset[str]:
        common = self._common
        rare = [w for w in words(target) if common.get(w, position) >= position and w.isalpha()]
        if not rare:
            return frozenset()
        own = json.dumps(rare)
        self._db.execute(
            "INSERT INTO words SELECT value, ?, NULL FROM json_each(?) WHERE true ON CONFLICT DO "
            "UPDATE SET second = excluded.first WHERE second IS NULL AND first < excluded.first",
            (position, own),
        )
        query = "SELECT word, second FROM json_each(?) JOIN words ON word = value WHERE second <= ?"
        seconds = dict(self._db.execute(query, (own, position)))
        if len(common) < MOST_COMMON:
            common.update(seconds)
        return frozenset(word for word, second in seconds.items() if second == position)

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
