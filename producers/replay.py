"""Rows into the log: all checked first, at the pace of the replay clock, and resumably."""

import json
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import IO

from pydantic_core import to_json

from producers.errors import InputError
from producers.files import Row, read_rows, whole
from producers.hansard.sittings import Splitter
from producers.languages import Pair
from streams.log import Entry, Log
from streams.segments import FLUSH, KEYS, Origin, sitting_day

CHUNK = 10_000  # records appended at a time
KEY = KEYS[Origin.REPLAYED]  # then the row's number
FLUSH_KEY = KEY + b"flush"


@dataclass(frozen=True)
class Selection:
    files: list[Path]
    since: date | None = None
    until: date | None = None  # inclusive
    limit: int | None = None

    def rows(
        self, pair: Pair, dates_needed_by: str | None = None, split: Splitter = whole
    ) -> Iterator[Row]:
        for path in self.files:  # also those that the limit keeps us from reaching
            if not path.is_file():
                raise InputError(f"{path}: no such file")
        rows: Iterable[Row] = read_rows(self.files, pair, split)
        if self.since or self.until or dates_needed_by:
            rows = (row for row in rows if self._wanted(row, dates_needed_by))
        return islice(rows, self.limit)

    def _wanted(self, row: Row, dates_needed_by: str | None) -> bool:
        if row.time is None:
            raise InputError(
                f"{row.place}: no date, which {dates_needed_by or '--from or --until'} needs"
            )
        return (self.since or date.min) <= sitting_day(row.time) <= (self.until or date.max)


def as_json(row: Row) -> bytes:
    fields = {"id": row.id, "time": row.time, "source": row.source, "target": row.target}
    if row.original:
        fields["original"] = row.original
    if row.shown:
        fields["shown"] = row.shown
    if row.author:
        fields["author"] = row.author
    return to_json(fields)


class Spool:
    """Input read to its end, and held on disk, so that a fault in it stops us before we begin."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._file = tempfile.TemporaryFile(buffering=1 << 20)  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)
        self.count, values = 0, map(as_json, rows)
        while chunk := list(islice(values, CHUNK)):
            self._file.write(b"\n".join(chunk) + b"\n")
            self.count += len(chunk)
        if not self.count:
            raise InputError(
                "no sentence pairs are left: all are unfit, or outside --from and --until"
            )

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        yield from map(bytes.rstrip, self._file)  # a generator keeps us, and so the file, alive


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries to write again
        file.close()


class Clock:
    """When each row is due, at `speed` times real time. Nights and recesses take no time."""

    def __init__(self, speed: float, now: Callable[[], float] = time.monotonic) -> None:
        self._speed, self._now = speed, now
        self._due = 0.0
        self._latest: datetime | None = None

    def seconds_until(self, moment: datetime) -> float:
        """Asking twice about the same moment is fine."""
        if self._latest is None:
            self._due, self._latest = self._now(), moment
        if sitting_day(moment) != sitting_day(self._latest):
            self._latest = moment
        elif moment > self._latest:
            self._due += (moment - self._latest).total_seconds() / self._speed
            self._latest = moment
        return self._due - self._now()


class Feed:
    """Appends the rows that the log does not hold yet, and then a flush."""

    def __init__(self, log: Log, spool: Spool, clock: Clock | None = None) -> None:
        self._log, self._clock, self._values = log, clock, iter(spool)
        self._sent, flushed = self._skip_consumed()
        self.left = spool.count - self._sent
        self._ahead: list[bytes] = []
        self.done = flushed and not self.left

    def step(self) -> float:
        """Appends all that is due. Returns the seconds until more is."""
        while not self.done:
            self._ahead += islice(self._values, CHUNK - len(self._ahead))
            count, wait = self._due()
            numbered = enumerate(self._ahead[:count], self._sent + 1)
            entries: list[Entry] = [(b"%b%d" % (KEY, number), value) for number, value in numbered]
            del self._ahead[:count]
            self._sent, self.left = self._sent + count, self.left - count
            if not self.left:
                entries.append((FLUSH_KEY, FLUSH.model_dump_json().encode()))
                self.done = True
            if entries:
                self._log.append("segments", entries)
            if wait:
                return wait
        return 0

    def _due(self) -> tuple[int, float]:
        """How many of the rows ahead are due, and the seconds until the one after them is."""
        if self._clock:
            for count, value in enumerate(self._ahead):
                moment = datetime.fromisoformat(json.loads(value)["time"])
                if (wait := self._clock.seconds_until(moment)) > 0:
                    return count, wait
        return len(self._ahead), 0

    def _skip_consumed(self) -> tuple[int, bool]:
        """The log is the record of what was consumed; the input must begin with exactly that."""
        sent, flushed = 0, False
        for record in self._log.scan("segments", 0, self._log.end("segments")):
            if record.key == FLUSH_KEY:
                flushed = True
            elif record.key == b"%b%d" % (KEY, sent + 1):
                sent, flushed, value = sent + 1, False, next(self._values, None)
                if value is None or (value != record.value and _gist(value) != _gist(record.value)):
                    raise InputError(
                        f"the input {'differs' if value else 'ends'} at pair {sent}, where this "
                        f"run consumed {json.loads(record.value)['source'][:40]!r}: give the "
                        "earlier input first and the new after it, or use a new --run"
                    )
        return sent, flushed


def end_of_replay(log: Log) -> int:
    """The position after a feed's last flush."""
    for end in range(log.end("segments"), 0, -CHUNK):
        records = log.scan("segments", max(end - CHUNK, 0), end)
        if flushes := [record.position for record in records if record.key == FLUSH_KEY]:
            return flushes[-1] + 1
    return 0


def _gist(value: bytes) -> dict[str, str]:
    """Without what is only noted, and the time of day, which moves when its day gains rows."""
    fields = json.loads(value)
    return fields | {"time": (fields["time"] or "")[:10], "shown": "", "author": ""}
