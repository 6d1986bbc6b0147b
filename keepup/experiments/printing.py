"""Figures as plain tables."""

from collections.abc import Iterable, Sequence
from typing import Any


def print_sections(sections: Iterable[dict[str, Any]]) -> None:
    for section in sections:
        for panel in section["panels"]:
            print(f"{panel['title']}\n{panel['note']}")
            print_table(panel["rows"], 4 if "COMET" in panel["title"] else 2)


def print_table(rows: Sequence[dict[str, Any]], digits: int = 2) -> None:
    """Never wrapped or cut, so that a log holds every number."""
    columns = []
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        cells = [name, *(_written(value, digits) for value in values)]
        align = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())
    print()


def _written(value: Any, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:.{digits}f}"
    return "-" if value is None else str(value)
