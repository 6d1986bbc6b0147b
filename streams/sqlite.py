"""SQLite files that any thread may use, and whose failures name them."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any

from streams.errors import StreamError

MOST_ROWS = 4000  # in a statement, which takes up to 32,766 values
DAMAGED = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
UNWRITABLE = (
    *(sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR),
)


def connect(path: Path | str, **options: Any) -> sqlite3.Connection:
    """On a read-only or full disk it gives a connection that can only read."""
    options |= {"timeout": 60, "check_same_thread": False}
    try:
        connection = sqlite3.connect(path, **options)
        connection.execute("SELECT 1 FROM sqlite_master").fetchall()
    except sqlite3.Error as error:
        if _code(error) not in UNWRITABLE:
            raise
        # Even a reader makes a file, to index the write-ahead log. Without locks, memory will do.
        mode = "vfs=unix-none" if Path(f"{path}-wal").exists() else "immutable=1"
        uri = f"{Path(path).absolute().as_uri()}?mode=ro&{mode}"
        connection = sqlite3.connect(uri, uri=True, **options)
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


class Database:
    PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"

    def __init__(self, path: Path | None = None) -> None:
        """Without a path, it lasts as long as the object."""
        self.path, self._lock = path, threading.RLock()
        self._guarded(self._open)

    def define(self, tables: str) -> None:
        """`tables` makes whatever is missing, and so writes nothing to a file that is ready."""
        self._guarded(lambda: self._connection.executescript(self.PRAGMAS + tables))

    def rows(self, query: str, *values: object) -> list[Any]:
        return self._guarded(lambda: self._connection.execute(query, values).fetchall())

    def value(self, query: str, *values: object) -> Any:
        """The first row's first column, or None."""
        return next((row[0] for row in self.rows(query, *values)), None)

    def each(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        self._guarded(lambda: self._connection.executemany(query, rows))

    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """In few statements, since after each one a thread must wait its turn at Python."""
        for some in batched(rows, MOST_ROWS, strict=False):
            marks = f"({', '.join('?' * len(some[0]))})"
            self.rows(f"INSERT INTO {table} VALUES {', '.join([marks] * len(some))}", *chain(*some))

    def write[T](self, work: Callable[[], T]) -> T:
        """Does `work` as one transaction, during which no other process writes."""

        def transaction() -> T:
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                return work()

        return self._guarded(transaction)

    def compact(self) -> None:
        """Leaves no trace of deleted rows, in the file or in its journal."""
        self.rows("VACUUM")
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StreamError(f"{self.path}: a reader keeps its journal from being emptied")

    def close(self) -> None:
        self._connection.close()

    def _open(self) -> None:
        self._connection = connect(self.path or ":memory:", isolation_level=None)

    def _guarded[T](self, action: Callable[[], T]) -> T:
        with self._lock:
            whole = not hasattr(self, "_connection") or not self._connection.in_transaction
            try:
                return action()
            except sqlite3.Error as error:
                if not whole:  # the transaction that it is part of fails, and says why
                    raise
                self._recover(error)
            return self._guarded(action)

    def _recover(self, error: sqlite3.Error) -> None:
        raise StreamError(f"{self.path}: {error}") from error


class Derived(Database):
    """Holds only what can be made again from the log, and so need not stop anyone who reads."""

    PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536;"

    def __init__(self, path: Path | None = None, *, may_copy: bool = True) -> None:
        """With `may_copy`, it goes on in a copy in memory once the file can't be written."""
        self._may_copy = may_copy
        super().__init__(path)

    def _recover(self, error: sqlite3.Error) -> None:
        if _code(error) in DAMAGED:
            advice = "delete it, and it is made again from the log"
            raise StreamError(f"{self.path}: {error}; {advice}") from error
        if not (self.path and self._may_copy and _code(error) in UNWRITABLE):
            super()._recover(error)
        file, self.path = getattr(self, "_connection", None), None
        self._open()
        if file:
            file.backup(self._connection)
            file.close()


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # the higher bits only give details
