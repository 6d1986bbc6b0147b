"""Reading what the recorder wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Engine, inspect, select
from sqlalchemy.exc import DBAPIError

from consumers import database
from consumers.errors import RunError
from consumers.tables import segments, set_aside, streams, test_outputs
from streams.evaluations import Progress

Row = dict[str, Any]


class Results:
    def __init__(self, engine: Engine, stream: str) -> None:
        self.engine, self.stream = engine, stream

    def progress(self) -> tuple[int, Progress]:
        """How many evaluations are recorded, and the trainer's totals at that point."""
        with self._connect() as connection:
            row = None
            if inspect(connection).has_table(streams.name):
                query = select(streams.c.recorded, streams.c.progress)
                row = connection.execute(query.where(streams.c.stream == self.stream)).first()
        return row.recorded if row else 0, Progress.model_validate((row and row.progress) or {})

    def outputs(self) -> Iterator[Row]:
        names = ("id", "time", "source", "target", "output", "baseline", "version")
        query = select(*segments.c[names]).where(segments.c.stream == self.stream)
        return self._rows(query.where(~segments.c.superseded).order_by(segments.c.position))

    def test_outputs(self, name: str, version: int | None = None) -> Iterator[Row]:
        """One row for each line of the set, by the last version tested unless another is named."""
        table, frozen = test_outputs, test_outputs.alias()
        query = select(table.c.name, table.c.version).where(table.c.stream == self.stream)
        tested = list(self._rows(query.distinct()))
        versions = sorted(row["version"] for row in tested if row["name"] == name)
        if not versions:
            names = ", ".join(sorted({row["name"] for row in tested})) or "none"
            raise RunError(f"--test: no results for {name}; this run has: {names}")
        if version is not None and version not in versions:
            raise RunError(f"--version: {name} was tested at {', '.join(map(str, versions))}")
        same_line = [frozen.c[key] == table.c[key] for key in ("stream", "name", "line")]
        columns = (table.c.line.label("id"), *table.c["source", "target", "output"])
        return self._rows(
            select(*columns, frozen.c.output.label("baseline"), table.c.version)
            .where(table.c.stream == self.stream, table.c.name == name, *same_line)
            .where(table.c.version == (versions[-1] if version is None else version))
            .where(frozen.c.version == 0)
            .order_by(table.c.line)
        )

    def last_set_aside(self, count: int) -> list[Row]:
        query = select(*set_aside.c["position", "reason", "excerpt"])
        query = query.where(set_aside.c.stream == self.stream).order_by(set_aside.c.position.desc())
        return list(self._rows(query.limit(count)))[::-1]

    def _rows(self, query: Any) -> Iterator[Row]:
        with self._connect() as connection:
            yield from map(
                dict, connection.execution_options(yield_per=2000).execute(query).mappings()
            )

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise RunError(f"{database.address(self.engine)}: {database.cause(error)}") from error
