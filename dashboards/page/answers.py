"""Every panel's answer, as one document for the page and the report to draw."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, TextClause, select, text

from consumers.recorder.queries import Results, Row
from consumers.recorder.tables import streams
from dashboards import panels, sql
from dashboards.alerts import ALERTS, WAITING, Alert
from dashboards.page import differences
from dashboards.panels import Panel, Section

Document = dict[str, Any]
FEW = 30  # sentences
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


class Asker:
    def __init__(self, connection: Connection, stream: str) -> None:
        self.connection, self.stream = connection, stream

    def run(self) -> Document:
        mine = streams.c.stream == self.stream
        claim = self.connection.scalar(select(streams.c.claim).where(mine)) or {}
        (waiting,), (sums,) = self.rows(WAITING), self.rows(panels.EDITS)
        return {
            "pair": claim.get("settings", {}).get("pair"),
            "signatures": claim.get("signatures", {}),
            "verdict": _verdict(sums),
            "silence": waiting["trainer_silence_seconds"],
            "recorder": waiting["recorder_silence_seconds"],
            "scored": sums["segments"] or 0,
            "text": f"{sums['segments']} {sums['ter_reference_length']}",  # tells texts apart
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
                    yield shown | {"title": panel.title_for(choice)}


def answer(panel: Panel, rows: list[Row]) -> Document:
    shown = asdict(panel) | {"rows": rows}
    del shown["query"]
    if panel.kind == "sentences":
        shown["marks"] = [
            differences.marked(r["Reference"], r["Frozen"], r["Adapted"]) for r in rows
        ]
    return shown


def _verdict(sums: Row) -> str:
    """Whether translators edit less, in one sentence."""
    count, frozen = round(sums["segments"] or 0), sums["baseline_ter_edits"]
    if count < FEW or not frozen:
        return f"With {count} scored, it is too early to say whether translators edit less."
    change = round(100 * (frozen - sums["ter_edits"]) / frozen)
    amount = f"{abs(change)}% {'fewer' if change > 0 else 'more'} words than"
    amount = amount if change else "as many words as"
    return f"Over {count:,} sentences, translators had to edit {amount} with the frozen model."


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
