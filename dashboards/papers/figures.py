"""Panels whose rows are worked out in Python, for the report only. Grafana has none of these."""

from collections.abc import Mapping
from typing import Any

from consumers.recorder.queries import Row
from dashboards.page.answers import Document, answer
from dashboards.panels import Kind, Panel

Cell = dict[str, Any]  # one cell of a sweep, as keepup/experiments/sweep.py saves it


def figure(title: str, kind: Kind, note: str, rows: list[Row], **style: Any) -> Document:
    """A chart's first column is its x, and the others its series. Gaps become None."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    rows = [{name: row.get(name) for name in columns} for row in rows]
    usual: dict[str, Any] = {"width": 24}
    if kind != "table" and rows:
        usual = {"x": columns[0], "series": tuple(columns[1:]), "width": 12}
    return answer(Panel(title, kind, "", note, **usual | style), rows)


def crossed(name: str, values: Mapping[tuple[Any, str], Any]) -> list[Row]:
    """A row for each first half of a key, with a column for each second half."""
    rows: dict[Any, Row] = {}
    for (row, column), value in values.items():
        rows.setdefault(row, {name: row})[column] = value
    return list(rows.values())


def section(title: str, panels: list[Document]) -> Document:
    return {"title": title, "panels": [panel for panel in panels if panel["rows"]]}
