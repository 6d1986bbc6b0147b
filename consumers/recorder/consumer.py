"""The recorder: evaluations into SQL. Rows and position commit together, so nothing is missed."""

import logging
import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    Connection,
    Engine,
    Table,
    bindparam,
    case,
    func,
    inspect,
    literal,
    select,
    text,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, OperationalError, ProgrammingError

from consumers.errors import RunError
from consumers.recorder import database, rollups, tables
from streams.cutting import last_batch
from streams.evaluations import EVALUATION, Claim, Progress, Scored, now
from streams.log import Log, Record

logger = logging.getLogger(__name__)

TABLE_OF = {
    "scored": tables.segments,
    "set_aside": tables.set_aside,
    "stage": tables.stages,
    "test": tables.tests,
    "test_output": tables.test_outputs,
    "term": tables.terms,
    "decision": tables.decisions,
}
LOOK_EVERY = 2  # seconds between looks at how much work waits in the log


class Recorder:
    def __init__(self, log: Log, engine: Engine, stream: str) -> None:
        self.log, self.engine, self.stream = log, engine, stream
        self._mine = tables.streams.c.stream == stream
        self._migrated, self._next_look = False, 0.0
        self._upserts = {table: self._upsert(table) for table in TABLE_OF.values()}

    def step(self, timeout: float = 0) -> bool:
        """Records what has come, waiting while the server is away. Says whether anything had."""
        waited, address = False, database.address(self.engine)
        while True:
            try:
                busy = self._step(timeout)
            except DBAPIError as error:
                if not (self._was_dropped(error) or self._may_pass(error)):
                    raise RunError(f"{address}: {database.cause(error)}") from error
                if not waited:
                    logger.warning("waiting for %s (%s)", address, database.cause(error))
                waited, self._migrated = True, False
                self.engine.dispose()
                time.sleep(0.3)
            else:
                if waited:
                    logger.warning("%s is back", address)
                return busy

    def catch_up(self) -> None:
        while self.step():
            pass

    def start_again(self) -> None:
        """Records a log that was rewritten, and leaves no trace of the old rows in the files."""
        self.step()
        with self.engine.begin() as connection:
            self._delete_rows(connection)
        database.compact(self.engine)
        self.catch_up()

    def _was_dropped(self, error: DBAPIError) -> bool:
        """Someone wiped the schema while we ran."""
        return self._migrated and isinstance(error, ProgrammingError)

    def _may_pass(self, error: DBAPIError) -> bool:
        lost = isinstance(error, OperationalError) or error.connection_invalidated
        return lost and self.engine.name != "sqlite" and "password" not in database.cause(error)

    def _step(self, timeout: float) -> bool:
        if not self._migrated:
            self._prepare()
        with self.engine.begin() as connection:
            start = self._position(connection)
        records = self.log.poll("evaluations", start, timeout)
        if records:
            with self.engine.begin() as connection:
                # If the position has moved, another recorder or a wipe came between.
                unmoved = update(tables.streams).where(
                    self._mine, tables.streams.c.recorded == start
                )
                if connection.execute(unmoved.values(recorded=records[-1].position + 1)).rowcount:
                    self._record(connection, records)
        if time.monotonic() >= self._next_look:
            self._note_waiting_work()
        return bool(records)

    def _note_waiting_work(self) -> None:
        """A trainer that is dead or stuck can't say so. An open stage is not yet work."""
        last, columns = last_batch(self.log), tables.streams.c
        cut, end = (last.counted, last.end) if last else (0, 0)
        uncut = self.log.end("segments") - end
        checked = literal(now(), tables.Moment)
        behind = func.coalesce(columns.counted, 0) < cut
        since = case((behind, func.coalesce(columns.behind_since, checked)))
        values = {"cut": cut, "uncut": uncut, "checked": checked, "behind_since": since}
        with self.engine.begin() as connection:
            connection.execute(update(tables.streams).where(self._mine).values(values))
        if last:  # a replay's first batches should show at once
            self._next_look = time.monotonic() + LOOK_EVERY

    def _prepare(self) -> None:
        with self.engine.begin() as connection:
            # The tables were dropped, but for Alembic's note that they exist.
            if not set(inspect(connection).get_table_names()) & set(tables.metadata.tables):
                connection.execute(text("DROP TABLE IF EXISTS keepup_version"))
        database.migrate(self.engine)
        with self.engine.begin() as connection:
            # In a folder that was copied while it ran, results may be ahead of the log.
            if self._position(connection) > self.log.end("evaluations"):
                self._delete_rows(connection)
        self._migrated = True

    def _delete_rows(self, connection: Connection) -> None:
        for table in tables.metadata.tables.values():
            connection.execute(table.delete().where(table.c.stream == self.stream))

    def _position(self, connection: Connection) -> int:
        columns = tables.streams.c
        row = connection.execute(select(columns.log, columns.recorded).where(self._mine)).first()
        if row is None:
            first = {"stream": self.stream, "log": self.log.identity, "recorded": 0}
            connection.execute(self._insert(tables.streams).on_conflict_do_nothing(), first)
            return 0
        if row.log != self.log.identity:
            raise RunError(
                f"{database.address(self.engine)} holds another log's results under the name "
                f"{self.stream}: choose another --stream"
            )
        return row.recorded

    def _record(self, connection: Connection, records: list[Record]) -> None:
        rows: dict[Table, list[dict[str, Any]]] = defaultdict(list)
        progress, superseded, retracted = None, [], list[int]()
        latest: dict[str, Any] = {"heard": datetime.fromtimestamp(records[-1].written, UTC)}
        for record in records:
            event = EVALUATION.validate_json(record.value)
            if isinstance(event, Claim):
                if record.position == 0:  # a later claim was refused
                    latest["claim"] = event.model_dump(mode="json")
                    latest["strategy"] = event.settings.get("strategy")
                continue
            if isinstance(event, Progress):
                progress = event
                continue
            row: dict[str, Any] = event.model_dump(exclude={"type"}) | {"stream": self.stream}
            if isinstance(event, Scored):
                row |= zip(tables.COUNTS, row.pop("counts"), strict=True)
                row |= zip(tables.BASELINE_COUNTS, row.pop("baseline_counts"), strict=True)
                row["superseded"] = False
                if (revised := row.pop("revises")) is not None:
                    superseded.append(revised)
            retracted += row.pop("pairs", [])
            rows[TABLE_OF[event.type]].append(row)
        for table, values in rows.items():
            connection.execute(self._upserts[table], values)
        if positions := [row["position"] for row in rows[tables.segments]]:
            rollups.sum_segments(connection, self.stream, min(positions), max(positions))
        if uses := [(row["term"], row["stage"]) for row in rows[tables.terms]]:
            rollups.sum_terms(connection, self.stream, uses)
        if superseded:
            segments = tables.segments.c
            revised_rows = (segments.stream == self.stream) & segments.position.in_(superseded)
            connection.execute(update(tables.segments).where(revised_rows).values(superseded=True))
        self._hide(connection, retracted)
        if progress:
            latest["progress"] = progress.model_dump(mode="json")
            latest |= progress.model_dump(include={"learned", "version", "counted"})
        connection.execute(update(tables.streams).where(self._mine).values(latest))

    def _hide(self, connection: Connection, positions: list[int]) -> None:
        """A retracted pair's counts stay in the sums, but no page or export has its text."""
        texts = dict.fromkeys(("source", "target", "output", "baseline", "shown"), "")
        for table, blank in (tables.segments, texts), (tables.set_aside, {"excerpt": ""}):
            own = (table.c.stream == self.stream) & (table.c.position == bindparam("at"))
            if positions:
                each = [{"at": position} for position in positions]
                connection.execute(update(table).where(own).values(blank), each)

    def _upsert(self, table: Table) -> Any:
        insert = self._insert(table)
        changes = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)

    def _insert(self, table: Table) -> Any:
        return (sqlite if self.engine.name == "sqlite" else postgresql).insert(table)
