"""The one interpreter of the log: it applies events in order, and says which pairs count.

- A segment whose id names a pair that counts, with the same text, is a duplicate. With other text
  it is a revision, and takes that pair's place.
- A retraction removes its id's pairs so far, or one of them, from every version.
- A roll-back returns to the pairs that counted when its version was made.

Rows are only added, so the answer for an earlier position never changes, unless a text is erased.
Any process may bring the tables up to date, and all get the same ones.
"""

import json
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from streams.log import Log, Record
from streams.rollbacks import REFUSED, returns_to
from streams.segments import (
    KEYS,
    Command,
    Erased,
    GlossaryChange,
    Origin,
    Reconfigure,
    Retract,
    Rollback,
    Segment,
    Unfit,
    Unlearn,
    as_entry,
    origin_of,
    parse,
)
from streams.sqlite import Derived
from streams.view import COLUMNS, END, Pair, Span, View, hashed, plain, retracts

AT_ONCE = 1000  # records in a transaction, for which other processes wait
EXCERPT = 300  # bytes of an unfit record
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS pairs
        ({COLUMNS.replace("ordinal", "ordinal INTEGER PRIMARY KEY")},
        hash, rank, indexed DEFAULT 0);
    CREATE INDEX IF NOT EXISTS pairs_by_position ON pairs (position);
    CREATE INDEX IF NOT EXISTS pairs_by_id ON pairs (id);
    CREATE INDEX IF NOT EXISTS pairs_by_source ON pairs (hash, rank);
    CREATE INDEX IF NOT EXISTS revisions ON pairs (revises) WHERE revises NOT NULL;
    CREATE INDEX IF NOT EXISTS pairs_by_origin ON pairs (origin);
    CREATE TABLE IF NOT EXISTS imports (start INTEGER PRIMARY KEY, stop);
    -- Unfit records, and duplicates, which have no reason.
    CREATE TABLE IF NOT EXISTS passed_over (position INTEGER PRIMARY KEY, reason, excerpt);
    CREATE TABLE IF NOT EXISTS retractions
        (id, position, written, one, erase, PRIMARY KEY (id, position));
    CREATE INDEX IF NOT EXISTS retractions_by_position ON retractions (position);
    CREATE TABLE IF NOT EXISTS rollbacks (position INTEGER PRIMARY KEY, written, version, back_to);
    CREATE TABLE IF NOT EXISTS unlearnings (position INTEGER PRIMARY KEY, version);
    CREATE TABLE IF NOT EXISTS settings (position INTEGER PRIMARY KEY, changes);
    CREATE TABLE IF NOT EXISTS signatures (position INTEGER PRIMARY KEY, name);
    CREATE TABLE IF NOT EXISTS glossaries (position INTEGER PRIMARY KEY, terms);
    CREATE TABLE IF NOT EXISTS applied AS SELECT 0 AS position;
"""
_INSERT = f"""INSERT INTO pairs ({COLUMNS}, hash, rank, indexed)
    VALUES ({"?, " * len(Pair._fields)} ?, ?, ?)"""


class Interpreter:
    def __init__(
        self, db: Derived | None = None, kept: Callable[[], Mapping[int, int]] = dict
    ) -> None:
        """`kept` gives the versions that can be returned to, and the position of each."""
        self.db, self._kept = db or Derived(), kept
        self.db.define(_TABLES)

    @property
    def position(self) -> int:
        """That of the next record to apply."""
        return self.db.value("SELECT position FROM applied")

    def catch_up(self, log: Log) -> None:
        position, end = self.position, log.end("segments")
        unsettled = "SELECT version, position, written FROM rollbacks WHERE back_to IS NULL"
        settled = {row[1]: returns_to(log, self._kept, *row) for row in self.db.rows(unsettled)}
        # It is ahead of the log in a folder that was copied while it ran.
        if position > end or set(settled.values()) - {None, REFUSED}:
            self.db.write(self._forget)
        for at in (at for at, back_to in settled.items() if back_to == REFUSED):
            self.db.rows("UPDATE rollbacks SET back_to = ? WHERE position = ?", REFUSED, at)
        while (start := self.position) < end:
            stop = min(start + AT_ONCE, end)
            self.db.write(
                partial(self._apply, list(log.scan("segments", start, stop)), start, stop, log)
            )

    def take(self, events: Iterable[Segment | Command], origin: Origin = Origin.REPLAYED) -> None:
        """For a plain loop, which has no log."""
        start, key = self.position, KEYS.get(origin)
        records = [Record(at, time.time(), *as_entry(e, key)) for at, e in enumerate(events, start)]
        self.db.write(partial(self._apply, records, start, start + len(records), None))

    def view(self, position: int | None = None) -> View:
        """After the records before a position, or after all so far."""
        position = self.position if position is None else position
        return View(self.db, self._spans(position, self.count(position)), position)

    def served(self, reached: int) -> View:
        """All but what a replay has sent beyond the position that its trainer `reached`."""
        view, first = self.view(), self.count(reached)
        replayed = "SELECT 1 FROM pairs WHERE origin = ? AND ordinal >= ? LIMIT 1"
        if not self.db.rows(replayed, Origin.REPLAYED, first):
            return view
        others = f"origin IN ({Origin.LIVE}, {Origin.QUEUED}, {Origin.IMPORTED})"
        return view.within((0, first), *self._runs(others, first))

    def count(self, position: int = END) -> int:
        """The pairs that came before a position, whatever became of them."""
        query = "SELECT ordinal + 1 FROM pairs WHERE position < ? ORDER BY position DESC LIMIT 1"
        return self.db.value(query, position) or 0

    def to_learn(self, start: int, end: int = END) -> int:
        """The pairs in a range of positions, less those that are only remembered."""
        query = "SELECT count(*) FROM pairs WHERE origin = ? AND ordinal >= ? AND ordinal < ?"
        first, last = self.count(start), self.count(end)
        return last - first - self.db.value(query, Origin.IMPORTED, first, last)

    def ever(self, condition: str, *values: object, most: int = -1) -> list[Pair]:
        """Pairs, whether or not they count, oldest first."""
        query = f"SELECT {COLUMNS} FROM pairs WHERE {condition} ORDER BY ordinal LIMIT {most}"
        return [*map(Pair._make, self.db.rows(query, *values))]

    def ids_sent_again(self) -> list[str]:
        return [
            name for (name,) in self.db.rows("SELECT id FROM pairs GROUP BY id HAVING count(*) > 1")
        ]

    def is_repeat(self, pair: Pair) -> bool:
        """Whether its source came before."""
        same = "hash = ? AND source = ? AND ordinal < ?"
        return bool(self.ever(same, hashed(plain(pair.source)), pair.source, pair.ordinal, most=1))

    def undone(self, pair: Pair) -> float:
        """The time of the last retraction or roll-back that may have removed it, or 0."""
        query = """SELECT max(written) FROM (
            SELECT written FROM retractions
                WHERE id = ?1 AND position > ?2 AND coalesce(one, ?2) = ?2 UNION ALL
            SELECT written FROM rollbacks WHERE position > ?2 AND back_to >= 0)"""
        return self.db.value(query, pair.id, pair.position) or 0

    def passed_over(self, start: int, end: int) -> list[tuple[int, str | None, str]]:
        """In a range: each such record's position, reason and excerpt."""
        return self.db.rows(
            "SELECT * FROM passed_over WHERE position >= ? AND position < ?", start, end
        )

    def retracted(self, start: int = 0, end: int = END, erase: bool = False) -> list[Pair]:
        """The pairs that the retractions in a range apply to, or only those that ask to `erase`."""
        named = f"""ordinal IN (
            SELECT ordinal FROM retractions CROSS JOIN pairs AS p ON {retracts("p")}
            WHERE retractions.position >= ? AND retractions.position < ? AND erase >= ?)"""
        return self.ever(named, start, end, erase)

    def signatures(self) -> dict[int, str]:
        """Who gave each command, by its position."""
        return dict(self.db.rows("SELECT * FROM signatures"))

    @property
    def changed_settings(self) -> dict[str, Any]:
        last = self.db.value("SELECT changes FROM settings ORDER BY position DESC LIMIT 1")
        return json.loads(last or "{}")

    def returns(self, start: int, failed: bool = False) -> list[int]:
        """The versions whose weights roll-backs and unlearnings go back to, from a position on."""
        query = """SELECT position, version FROM unlearnings WHERE position >= ?1 UNION ALL
            SELECT position, version FROM rollbacks WHERE position >= ?1 AND (?2 OR back_to >= 0)
            ORDER BY 1"""
        return [version for _, version in self.db.rows(query, start, failed)]

    def unlearnings(self, start: int) -> list[int]:
        """The versions that those from a position on go back to."""
        query = "SELECT version FROM unlearnings WHERE position >= ?"
        return [version for (version,) in self.db.rows(query, start)]

    def is_unlearned(self, version: int, made_at: int, before: int = END) -> bool:
        """Whether a command before a position has dropped this version's weights."""
        query = "SELECT 1 FROM unlearnings WHERE version < ? AND position >= ? AND position < ?"
        return bool(self.db.rows(query, version, made_at, before))

    def rollbacks(self, start: int, end: int = END) -> list[int]:
        """The versions that roll-backs in a range returned to."""
        query = """SELECT version FROM rollbacks
            WHERE position >= ? AND position < ? AND back_to >= 0 ORDER BY position"""
        return [version for (version,) in self.db.rows(query, start, end)]

    def _runs(self, condition: str, first: int) -> list[Span]:
        """The unbroken runs of pairs that meet a condition, from an ordinal on."""
        query = f"""SELECT min(ordinal), max(ordinal) + 1 FROM (
                SELECT ordinal, ordinal - row_number() OVER (ORDER BY ordinal) AS run
                FROM pairs WHERE {condition} AND ordinal >= ?
            ) GROUP BY run ORDER BY 1"""
        return self.db.rows(query, first)

    def _spans(self, position: int, end: int) -> tuple[Span, ...]:
        last = "SELECT max(position), back_to FROM rollbacks WHERE position < ? AND back_to >= 0"
        spans: list[Span] = []
        while position:
            ((at, position),) = self.db.rows(last, position)
            spans.insert(0, (self.count(at or 0), end))
            end = self.count(position or 0)
        return tuple(span for span in spans if span[0] < span[1])

    def _apply(self, records: list[Record], start: int, stop: int, log: Log | None) -> None:
        if self.position != start:  # another process was quicker
            return
        first = ordinal = self.count()
        view = View(self.db, self._spans(END, END), END)
        for record in records:
            match event := parse(record):
                case Segment() | Erased():
                    if pair := self._pair(event, record, ordinal, view):
                        derived = hashed(plain(pair.source)), pair.rank, pair.erased
                        self.db.rows(_INSERT, *pair, *derived)
                        ordinal += 1
                    else:
                        self.db.rows(
                            "INSERT INTO passed_over (position) VALUES (?)", record.position
                        )
                case Unfit(reason=reason):
                    excerpt = record.value[:EXCERPT].decode(errors="replace").replace("\0", "\\0")
                    self.db.rows(
                        "INSERT INTO passed_over VALUES (?, ?, ?)", record.position, reason, excerpt
                    )
                case Retract():
                    retraction = event.id, *record[:2], event.only, event.erase
                    self.db.rows("INSERT INTO retractions VALUES (?, ?, ?, ?, ?)", *retraction)
                case Unlearn(to=version):
                    self.db.rows("INSERT INTO unlearnings VALUES (?, ?)", record.position, version)
                case Reconfigure(changes=changes):
                    change = record.position, json.dumps(changes)
                    self.db.rows("INSERT INTO settings VALUES (?, ?)", *change)
                case Rollback(to=version):
                    back_to = returns_to(log, self._kept, version, *record[:2])
                    if back_to and self.is_unlearned(version, back_to):
                        back_to = REFUSED
                    row = *record[:2], version, back_to
                    self.db.rows("INSERT INTO rollbacks VALUES (?, ?, ?, ?)", *row)
                    view = View(self.db, self._spans(END, END), END)
                case GlossaryChange(terms=terms):
                    change = record.position, json.dumps(terms)
                    self.db.rows("INSERT INTO glossaries VALUES (?, ?)", *change)
            if not isinstance(event, Segment) and (name := getattr(event, "by", None)):
                self.db.rows("INSERT INTO signatures VALUES (?, ?)", record.position, name)
        joined = """REPLACE INTO imports
            SELECT coalesce((SELECT start FROM imports WHERE stop = ?1), ?1), ?2"""
        self.db.each(joined, self._runs(f"+origin >= {Origin.QUEUED}", first))
        self.db.rows("UPDATE applied SET position = ?", stop)

    def _pair(
        self, segment: Segment | Erased, record: Record, ordinal: int, view: View
    ) -> Pair | None:
        """None for a duplicate."""
        if isinstance(segment, Erased):
            if not segment.id:
                return None
            segment = Segment.model_construct(
                id=segment.id, time=segment.time, source="", target=""
            )
        name, origin = segment.id or f"@{record.position}", origin_of(record)
        live = origin is Origin.LIVE
        first = self.db.value(
            "SELECT source FROM pairs WHERE id = ? ORDER BY ordinal LIMIT 1", name
        )
        # Each table numbers its rows from 1.
        if not live and segment.source and first not in (None, segment.source):
            name = f"{name[:190]}-{zlib.crc32(segment.source.encode()):08x}"
        before = view.with_id(name) if first is not None else None
        moment = segment.time.timestamp() if segment.time else record.written
        texts, marked = (segment.source, segment.target), segment.marked or (None, None)
        # History that someone sends again live is news: now she expects it back.
        same = before and (*before[3:5], *before[-2:]) == (*texts, *marked) and not before.erased
        if before and same and before.live >= live:
            return None
        revises = before.position if before else None
        sent = moment, int(origin), segment.author, revises, segment.shown, segment.served
        return Pair._make((ordinal, record.position, name, *texts, *sent, *marked))

    def _forget(self) -> None:
        """Empties every table, also those that others made from ours."""
        tables = dict(self.db.rows("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'"))
        for table, page in tables.items():
            if not page:  # a full-text index, which has tables of its own that are named after it
                self.db.rows(f"INSERT INTO {table} ({table}) VALUES ('delete-all')")
            elif table.rpartition("_")[0] not in tables:
                self.db.rows(f"DELETE FROM {table}")
        self.db.rows("INSERT INTO applied VALUES (0)")
