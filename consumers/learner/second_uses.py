"""Where each target word came for the first and the second time, on disk so memory stays flat."""

import json

from streams.interpreter import Interpreter
from streams.segments import Origin
from streams.sqlite import Database
from streams.view import PAGE, Pair
from streams.words import words

MOST_COMMON = 200_000  # words held in memory
_TABLE = "CREATE TABLE IF NOT EXISTS words (word PRIMARY KEY, first, second) WITHOUT ROWID"
_SCORED = "ordinal >= ? AND ordinal < ? AND +origin < ?"


class SecondUses:
    """Answers depend only on earlier pairs, so redoing a stretch after a crash is harmless."""

    def __init__(self, interpreter: Interpreter, learned: int) -> None:
        """If the table was lost, it is filled again from the first `learned` pairs."""
        self._db = interpreter.db
        self._db.define(_TABLE)
        self._common: dict[str, int] = {}  # words, and where each came a second time
        for start in range(self._db.value("SELECT max(first) FROM words") or 0, learned, PAGE):
            end = min(start + PAGE, learned)
            self.of(interpreter.ever(_SCORED, start, end, Origin.QUEUED))

    def of(self, pairs: list[Pair]) -> list[set[str]]:
        """Each target's words that came in just one target before it."""
        return self._db.write(lambda: [self._count(pair.ordinal, pair.target) for pair in pairs])

    def _count(self, ordinal: int, target: str) -> set[str]:
        common = self._common
        rare = json.dumps(
            [w for w in words(target) if common.get(w, ordinal) >= ordinal and w.isalpha()]
        )
        self._db.rows(
            "INSERT INTO words SELECT value, ?, NULL FROM json_each(?) WHERE true ON CONFLICT DO "
            "UPDATE SET second = excluded.first WHERE second IS NULL AND first < excluded.first",
            ordinal,
            rare,
        )
        query = "SELECT word, second FROM json_each(?) JOIN words ON word = value WHERE second <= ?"
        seconds = dict(self._db.rows(query, rare, ordinal))
        if len(common) < MOST_COMMON:
            common.update(seconds)
        return {word for word, second in seconds.items() if second == ordinal}


def forget_words(db: Database, ordinals: list[int]) -> None:
    """Those that came only in these pairs."""
    among = "IN (SELECT value FROM json_each(?1))"
    db.define(_TABLE)
    db.rows(
        f"DELETE FROM words WHERE first {among} AND coalesce(second, first) {among}",
        json.dumps(ordinals),
    )
