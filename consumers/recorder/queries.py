"""Reading what the recorder wrote."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Double, Engine, func, select
from sqlalchemy.exc import DBAPIError

from consumers.errors import RunError
from consumers.recorder import database
from consumers.recorder.tables import (
    decisions,
    segments,
    set_aside,
    stages,
    streams,
    term_stages,
    term_totals,
    test_outputs,
    tests,
)
from streams.evaluations import Progress

Row = dict[str, Any]


class Results:
    def __init__(self, engine: Engine, stream: str) -> None:
        self.engine, self.stream = engine, stream

    def exist(self) -> bool:
        """Whether the tables do. Those of an earlier keepup are brought up to date first."""
        with self._refusing():
            found = database.revision(self.engine)
            if found not in (None, database.REVISION):
                database.migrate(self.engine)
        return found is not None

    def progress(self) -> tuple[int, Progress]:
        """How many evaluations are recorded, and the trainer's totals at that point."""
        query = select(*streams.c["recorded", "progress"]).where(streams.c.stream == self.stream)
        (row,) = list(self._rows(query)) or [{"recorded": 0, "progress": None}]
        return row["recorded"], Progress.model_validate(row["progress"] or {})

    def last_scored(self) -> int:
        """Its position, or -1."""
        query = select(func.max(segments.c.position).label("last")).where(
            segments.c.stream == self.stream
        )
        return next((row["last"] for row in list(self._rows(query)) if row["last"] is not None), -1)

    def outputs(
        self, listed: Callable[[str, int], bool] = lambda id, position: True
    ) -> Iterator[Row]:
        """In stream order."""
        names = ("id", "time", "source", "target", "output", "baseline", "version", "position")
        query = select(*segments.c[names]).where(segments.c.stream == self.stream)
        rows = self._rows(query.order_by(segments.c.position))
        return (row for row in rows if listed(row["id"], row.pop("position")))

    def edits(self) -> Iterator[Row]:
        """For each position: its words, and TER's edits from each output to the final text."""
        names = "position", "ter_reference_length", "ter_edits", "baseline_ter_edits"
        query = select(*segments.c[names]).where(segments.c.stream == self.stream)
        return self._rows(query.where(~segments.c.superseded))

    def test_outputs(self, name: str, version: int | None = None) -> Iterator[Row]:
        """One row for each line of the set, by the last version tested unless another is named."""
        table, frozen = test_outputs, test_outputs.alias()
        query = select(*tests.c["name", "version"]).where(tests.c.stream == self.stream)
        tested = list(self._rows(query.order_by(tests.c.wall_time)))  # a roll-back lowers versions
        versions = [row["version"] for row in tested if row["name"] == name]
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

    def stages(self) -> list[Row]:
        query = select(stages).where(stages.c.stream == self.stream)
        return list(self._rows(query.order_by(stages.c.stage)))

    def tests(self) -> list[Row]:
        """Each test set's results, the base's first."""
        query = select(tests).where(tests.c.stream == self.stream)
        return list(self._rows(query.order_by(*tests.c["name", "learned", "wall_time"])))

    def last_set_aside(self, count: int) -> list[Row]:
        query = select(*set_aside.c["position", "reason", "excerpt"])
        query = query.where(set_aside.c.stream == self.stream).order_by(set_aside.c.position.desc())
        return list(self._rows(query.limit(count)))[::-1]

    def decisions(self) -> list[Row]:
        """In stream order."""
        query = select(*(column for column in decisions.c if column.name != "stream"))
        query = query.where(decisions.c.stream == self.stream)
        return list(self._rows(query.order_by(*decisions.c["position", "wall_time"])))

    def terms(self) -> list[Row]:
        """Table 2 of Knowles et al., the commonest term first.

        `exposures` are a term's uses before its first right output, and `exposure_stages` the
        earlier stages that held any.
        """
        totals = term_totals.c
        shares = {
            "consistency": totals.in_target,
            "baseline_accuracy": totals.in_baseline,
            "accuracy": totals.in_output,
        }
        same_term = (term_stages.c[key] == totals[key] for key in ("stream", "term"))
        query = select(
            *totals["term", "wanted", "occurrences"],
            select(func.count()).where(*same_term).scalar_subquery().label("stages"),
            *(
                (100 * count.cast(Double) / totals.occurrences).label(name)
                for name, count in shares.items()
            ),
            *totals["exposures", "exposure_stages"],
        ).where(totals.stream == self.stream)
        return list(self._rows(query.order_by(totals.occurrences.desc(), totals.term)))

    def _rows(self, query: Any) -> Iterator[Row]:
        if not self.exist():
            return
        with self.connect() as connection:
            yield from map(
                dict, connection.execution_options(yield_per=2000).execute(query).mappings()
            )

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with self._refusing(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise RunError(f"{database.address(self.engine)}: {database.cause(error)}") from error
