"""How long each panel takes to answer on a long stream.

    python benchmarks/panels.py sqlite:///panels.sqlite
    python benchmarks/panels.py postgresql://keepup@127.0.0.1:54329/empty_database

The rows are made up, by SQL; the sums over them are made by the recorder's own code. Each query is
timed once, at its first run. On PostgreSQL, Grafana's forms of the queries are timed too.
"""

import argparse
import time

import psycopg
from as_grafana import Opened
from sqlalchemy import BigInteger, Double, text

from consumers.recorder import database, rollups, tables
from consumers.recorder.queries import Results
from dashboards import panels
from dashboards.alerts import ALERTS
from dashboards.page import answers

STREAM, STAGE, TERMS, SENTENCE = "long", 3000, 600, "word " * 24
MOMENT = {
    "sqlite": "datetime('1998-01-01', '+' || ({} * 10) || ' seconds')",
    "postgresql": "timestamptz '1998-01-01Z' + {} * interval '10 seconds'",
}
NUMBERS = {
    "sqlite": """(WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up LIMIT {})
        SELECT n FROM up)""",
    "postgresql": "generate_series(CAST(0 AS bigint), {} - 1) AS n",
}


def fill(connection, size):
    dialect, stages = connection.engine.name, size // STAGE

    def insert(table, count, at, **columns):
        times = {c.name: MOMENT[dialect].format(at) for c in table.c if c.name.endswith("time")}
        columns = {"stream": f"'{STREAM}'"} | times | columns
        values, numbers = ", ".join(map(str, columns.values())), NUMBERS[dialect].format(count)
        query = f"INSERT INTO {table.name} ({', '.join(columns)}) SELECT {values} FROM {numbers}"
        connection.execute(text(query))

    def counts(names, cycle):
        varied = ("correct", "edits")
        return {n: f"5 + n % {cycle}" if any(v in n for v in varied) else 30 for n in names}

    def filled(table, kind):
        return {c.name: "1 + n % 7" for c in table.c if isinstance(c.type, kind)}

    texts = dict.fromkeys(("source", "target", "output", "baseline"), f"'{SENTENCE}'")
    totals = dict.fromkeys(("recorded", "learned", "counted", "cut"), size)
    insert(tables.streams, 1, 0, heard="CURRENT_TIMESTAMP", **totals)
    insert(
        tables.segments, size, "n", position="n", stage=f"n / {STAGE} + 1", repeat="n % 13 = 0",
        superseded="false", shown_edits="n % 9", **texts, **counts(tables.COUNTS, 19),
        **counts(tables.BASELINE_COUNTS, 17),
    )  # fmt: skip
    end = f"(n + 1) * {STAGE}"
    numbers = filled(tables.stages, Double) | filled(tables.stages, BigInteger)
    insert(tables.stages, stages, end, **numbers | {"stage": "n + 1"})
    numbers = filled(tables.tests, Double) | {"version": "n", "learned": end, "changed_lines": "n"}
    for name in ("news", "medical", "held-out"):
        insert(tables.tests, stages, end, name=f"'{name}'", **numbers)
    kind = "CASE WHEN n % 5 = 0 THEN 'refused' ELSE 'promoted' END"
    numbers = filled(tables.decisions, Double) | {"position": end, "stage": "n + 1", "version": "n"}
    insert(tables.decisions, stages, end, kind=kind, reason="'reason'", **numbers)
    insert(tables.set_aside, size // 100, "n", position="n * 100", reason="'empty'", excerpt="''")
    # A use in every tenth sentence: half are of ten terms that never leave, half of passing ones.
    stage = f"n * 10 / {STAGE} + 1"
    term = f"CASE WHEN n % 2 = 0 THEN n / 2 % 10 ELSE 10 + ({stage} + n / 2 % 10) % {TERMS} END"
    insert(
        tables.terms, size // 10, "n * 10", position="n * 10", stage=stage, wanted="'terme'",
        term=f"'term ' || {term}", in_target="true", in_output="n > 9999", in_baseline="n % 7 = 0",
    )  # fmt: skip
    rollups.sum_segments(connection, STREAM, 0, size - 1)
    uses = connection.execute(text("SELECT DISTINCT term, stage FROM terms")).all()
    rollups.sum_terms(connection, STREAM, map(tuple, uses))


def timed(action, *arguments, **options):
    started = time.perf_counter()
    assert action(*arguments, **options)
    return time.perf_counter() - started


def page_times(connection):
    asker = answers.Asker(connection, STREAM)
    choices = {each: asker.rows(query)[0].popitem()[1] for each, query in panels.CHOICES.items()}
    for section in (*panels.SECTIONS, panels.COMPARISON):
        for panel in section.panels:
            yield f"{section.title}: {panel.title}", timed(asker.rows, panel.query, **choices)
    yield "annotations", timed(asker.rows, panels.ANNOTATIONS)
    for alert in ALERTS:
        yield f"alert: {alert.name}", timed(asker.rows, alert.query)


def grafana_times(url):
    with psycopg.connect(url, autocommit=True) as connection:
        overview = Opened(connection, "/d/keepup")
        for opened in (overview, *(overview.follow(a["title"]) for a in overview.board["links"])):
            for _, title, query in opened.panels():
                yield f"Grafana, {opened.board['uid']}: {title}", timed(opened.ask, query)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="an empty database, or one that this has filled before")
    parser.add_argument("--segments", type=int, default=3_840_000)
    options = parser.parse_args()
    engine = database.connect(options.url)
    database.migrate(engine)
    results = Results(engine, STREAM)
    if not results.progress()[0]:
        with engine.begin() as connection:
            fill(connection, options.segments)
            if engine.name == "postgresql":
                connection.execute(text("ANALYZE"))  # as autovacuum would have, long ago
    with engine.connect() as connection:
        times = dict(page_times(connection))
    if engine.name == "postgresql":
        times |= dict(grafana_times(options.url))
    for name, seconds in sorted(times.items(), key=lambda item: item[1]):
        print(f"{1000 * seconds:8.1f} ms  {name}")
    whole = timed(answers.document, {STREAM: results})
    print(f"{1000 * whole:8.1f} ms  the whole page, at {results.progress()[0]:,} segments")


if __name__ == "__main__":
    main()
