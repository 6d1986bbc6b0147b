"""An edit as it is sent, and as it lies in the log: plain text, with its markup beside it."""

import hashlib
import sqlite3
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from keepup.server.fields import MaybeEmpty, Text
from keepup.server.tags import Marked
from streams.log import Entry, Log
from streams.segments import Id, Segment

KEY = b"edit:"
SAVE_EVERY = 1000  # records of the log


def _has_words(text: str) -> str:
    if not Marked(text).plain:
        raise ValueError("empty, but for its tags")
    return text


Words = Annotated[Text, AfterValidator(_has_words)]


class _Logged(Segment):
    marked: tuple[str, str] | None = None  # source and target as sent; only the server reads it


class Edit(BaseModel):
    """A finished translation."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    source: Words
    target: Words
    id: Id | None = None
    """Sent again with the same text it counts once; with other text it is a revision."""
    shown: MaybeEmpty | None = None
    """The machine translation that the translator started from."""

    def logged(self) -> tuple[str, Entry]:
        """Its id, which is a fresh one if it came without, and its record."""
        source, target = Marked(self.source), Marked(self.target)
        name = self.id or uuid.uuid4().hex
        shown = Marked(self.shown or "").plain or None
        record = _Logged(id=name, source=source.plain, target=target.plain, shown=shown)
        if (source.plain, target.plain) != (self.source.strip(), self.target.strip()):
            record.marked = self.source, self.target
        return name, (KEY, record.model_dump_json(exclude_none=True).encode())


class Placements:
    """Where translators put the tags, which beats any guess of ours.

    The file only saves reading the whole log at each start, and may be deleted.
    """

    def __init__(self, log: Log, file: Path) -> None:
        self._log, self._db = log, sqlite3.connect(file)
        self._db.executescript("""
            CREATE TABLE IF NOT EXISTS targets (key PRIMARY KEY, target) WITHOUT ROWID;
            CREATE TABLE IF NOT EXISTS scanned AS SELECT 0 AS position;
        """)
        (self._saved,) = self._db.execute("SELECT position FROM scanned").fetchone()
        self._position = self._saved
        self._unsaved: dict[bytes, str | None] = {}  # None takes a placement back

    def refresh(self) -> None:
        end = self._log.end("segments")
        for record in self._log.scan("segments", self._position, end):
            if record.key == KEY:
                with suppress(ValidationError):  # another sender's, which the trainer sets aside
                    self._note(_Logged.model_validate_json(record.value))
        self._position = end

    def save(self) -> None:
        """Apart from `refresh`, since translation goes on when the disk is full."""
        if self._position >= self._saved + SAVE_EVERY:
            with self._db:
                placed = [item for item in self._unsaved.items() if item[1] is not None]
                taken_back = [(key,) for key, target in self._unsaved.items() if target is None]
                self._db.executemany("REPLACE INTO targets VALUES (?, ?)", placed)
                self._db.executemany("DELETE FROM targets WHERE key = ?", taken_back)
                self._db.execute("UPDATE scanned SET position = ?", (self._position,))
            self._saved, self._unsaved = self._position, {}

    def close(self) -> None:
        self._db.close()

    def _note(self, edit: _Logged) -> None:
        source, target = edit.marked or (edit.source, None)
        self._unsaved[digest(source, edit.target)] = target

    def find(self, source: str, output: str) -> str | None:
        """By the output too, so that an edit that was revised or retracted is not brought back."""
        key = digest(source, output)
        saved = self._db.execute("SELECT target FROM targets WHERE key = ?", (key,)).fetchone()
        target = self._unsaved.get(key, saved and saved[0])
        return target if target and Marked(target).has_tags_of(Marked(source)) else None


def digest(*texts: str) -> bytes:
    return hashlib.blake2b("\0".join(map(str.strip, texts)).encode(), digest_size=12).digest()
