"""A sweep's folder of cells, and its report. No torch."""

import json
from pathlib import Path

from filelock import FileLock

from consumers.errors import RunError
from dashboards.page.answers import Document
from dashboards.papers import etchegoyhen, figures, knowles
from keepup.server.dashboard import report


def read_cells(folder: Path) -> dict[str, figures.Cell]:
    cells = {}
    for file in sorted(folder.glob("*.json")):
        try:
            cells[file.stem] = cell = json.loads(file.read_bytes())
            alike = cell["conditions"] == next(iter(cells.values()))["conditions"]
        except (ValueError, KeyError, TypeError) as error:
            raise RunError(f"{file}: not a sweep's cell; give the sweep its own --out") from error
        if not alike:
            raise RunError(f"{file} and {next(iter(cells))}.json are from different sweeps")
    return cells


def write_report(folder: Path) -> list[Document]:
    """Of the cells that are there. Gives its sections."""
    if not (cells := read_cells(folder)):
        raise RunError(f"{folder}: no cell has results yet")
    first = next(iter(cells.values()))
    sections = (etchegoyhen if "points" in first else knowles).sweep(cells)
    page = {"name": folder.resolve().name, "sections": sections}
    page |= {key: first[key] for key in ("pair", "signatures")}
    with FileLock(folder / "report.lock"):  # parts of a sweep may end together
        report.write({"runs": [page], "comparison": None}, folder / "report.html")
    return sections
