"""Every panel's answer, as one document for the page and the report to draw."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, cached_property
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, TextClause, select, text

from consumers.recorder.queries import Results, Row
from consumers.recorder.tables import streams
from dashboards import panels, sql
from dashboards.alerts import ALERTS, WAITING, Alert
from dashboards.page import differences
from dashboards.page.found_terms import as_row, missed_terms
from dashboards.panels import Panel, Section
from streams.evaluations import TermUse

Document = dict[str, Any]
COLOURS = panels.COLOURS | panels.DECISION_COLOURS


def document(runs: Mapping[str, Results]) -> Document:
    """Runs with no results yet are left out."""
    shown, compared = [], {}
    for name, results in runs.items():
        if results.progress()[0]:
            with results.connect() as connection:
                asker = Asker(connection, results.stream)
                shown.append({"name": name, **asker.run()})
                if len(runs) > 1:
                    compared[name] = [asker.rows(p.query) for p in panels.COMPARISON.panels]
    return {
        "runs": shown,
        "comparison": _comparison(compared) if compared else None,
        "colours": COLOURS,
    }


def terms_sentences(results: Results, shown: Document) -> dict[str, Document]:
    """Of each term in a run's tables, for a page that has no server to ask."""
    tables = (p for section in shown["sections"] for p in section["panels"] if p["of_terms"])
    with results.connect() as connection:
        asker = Asker(connection, results.stream)
        return {row["Term"]: asker.sentences_with(row["Term"]) for p in tables for row in p["rows"]}


class Asker:
    def __init__(self, connection: Connection, stream: str) -> None:
        self.connection, self.stream = connection, stream

    def run(self) -> Document:
        mine = streams.c.stream == self.stream
        claim = self.connection.scalar(select(streams.c.claim).where(mine)) or {}
        (waiting,), (verdict,) = self.rows(WAITING), self.rows(panels.VERDICT)
        return {
            "pair": claim.get("settings", {}).get("pair"),
            "signatures": claim.get("signatures", {}),
            "verdict": verdict,
            "silence": waiting["trainer_silence_seconds"],
            "recorder": waiting["recorder_silence_seconds"],
            "alerts": [{"title": a.title, "summary": a.summary} for a in ALERTS if self.fires(a)],
            "decisions": self.rows(panels.ANNOTATIONS),
            "sections": [
                {"title": section.title, "panels": list(self._panels(section))}
                for section in panels.SECTIONS
            ],
        }

    def rows(self, query: str, **choice: str) -> list[Row]:
        statement = _statement(query, self.connection.engine.name)
        found = self.connection.execute(statement, {"stream": self.stream, **choice}).mappings()
        return [{name: _plain(name, value) for name, value in row.items()} for row in found]

    def fires(self, alert: Alert) -> bool:
        rows = self.rows(f"{alert.query} WHERE stream = :stream")
        return any(row["value"] > alert.limit for row in rows)

    def _panels(self, section: Section) -> Iterator[Document]:
        for each, found in groupby(section.panels, lambda panel: panel.each):
            group = list(found)
            if each is None:
                yield from (answer(panel, self.rows(panel.query)) for panel in group)
                continue
            for (choice,) in map(dict.values, self.rows(panels.CHOICES[each])):
                for panel in group:
                    shown = answer(panel, self.rows(panel.query, **{each: choice}))
                    yield shown | {"title": panel.title_for(choice), "parts": [choice, panel.title]}
        if section.panels is panels.TERMS:
            yield answer(panels.FOUND_TERMS, list(map(as_row, self._found_terms.values())))

    def sentences_with(self, term: str) -> Document:
        listed = [row["position"] for row in self.rows(panels.LATEST_USES, term=term)]
        found = listed or [use.position for use in self._found_terms.get(term, [])]
        panel = panels.term_sentences(found)
        return answer(panel, self.rows(panel.query))

    @cached_property
    def _found_terms(self) -> dict[str, list[TermUse]]:
        return missed_terms(tuple(map(frozendict, self.rows(panels.FOUND_TERMS.query))))


def answer(panel: Panel, rows: list[Row]) -> Document:
    shown = asdict(panel) | {"rows": rows}
    del shown["query"]
    if panel.kind == "sentences":
        shown["marks"] = [
            differences.marked(r["Reference"], r["Frozen"], r["Adapted"]) for r in rows
        ]
    return shown


def _comparison(answers: dict[str, list[list[Row]]]) -> Document:
    together = [
        answer(panel, [{"Run": run} | row for run, rows in answers.items() for row in rows[index]])
        for index, panel in enumerate(panels.COMPARISON.panels)
    ]
    return {"title": panels.COMPARISON.title, "panels": together}


@cache
def _statement(query: str, dialect: str) -> TextClause:
    return text(sql.for_dialect(query, dialect))


def _plain(column: str, value: Any) -> Any:
    if column == "Time":  # SQLite gives text, in UTC
        moment = value.astimezone(UTC) if isinstance(value, datetime) else value
        return str(moment)[:19]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None  # JSON has no NaN
    return value
