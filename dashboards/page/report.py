"""The page: as it is served, and as one file that stands alone. And its numbers as CSV."""

import base64
import csv
import io
import json
import re
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any

from dashboards.page.answers import Document

_STATIC = Path(__file__).with_name("static")
ASSETS = {
    "page.css": _STATIC / "page.css",
    "plotly.js": Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))),
    "french.js": _STATIC / "french.js",
    "language.js": _STATIC / "language.js",
    "charts.js": _STATIC / "charts.js",
    "page.js": _STATIC / "page.js",
}
_SCRIPTS = [name for name in ASSETS if name.endswith(".js")]
_HEADER = ["run", "section", "panel", "row", "column", "value"]
# Where a cell may start: a French Excel splits at semicolons, and then misreads the quotes.
_BEFORE_FORMULA = re.compile(r"(^|[;\t\r\n])(?= *[=+@-])")


def live_page(base: str) -> str:
    """`base` is the path beneath which `ASSETS`, `data` and `numbers.csv` are served."""
    return _page(
        policy="script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'",
        style=f'<link rel="stylesheet" href="{base}/page.css">',
        scripts="".join(f'<script src="{base}/{name}"></script>' for name in _SCRIPTS),
        source=f"{base}/data",
        numbers=f"{base}/numbers.csv",
    )


def standalone_page(document: Document) -> str:
    data = json.dumps(document).replace("<", "\\u003c")  # so that no sentence can end the script
    code = "".join(f"<script>{ASSETS[name].read_text('utf-8')}</script>" for name in _SCRIPTS)
    return _page(
        policy="script-src 'unsafe-inline'; style-src 'unsafe-inline'",
        style=f"<style>{ASSETS['page.css'].read_text('utf-8')}</style>",
        scripts=f'<script type="application/json" id="data">{data}</script>{code}',
        source="",
        numbers=numbers_address(document),
    )


def numbers(document: Document) -> bytes:
    """One line for each cell of each panel."""
    sections = [(run["name"], section) for run in document["runs"] for section in run["sections"]]
    sections += [("", document["comparison"])] if document["comparison"] else []
    return _csv(
        [row.get("Run", run), section["title"], panel["title"], number, column, value]
        for run, section in sections
        for panel in section["panels"]
        for number, row in enumerate(panel["rows"], 1)
        for column, value in row.items()
        if value is not None and column != "Run"
    )


def numbers_address(document: Document) -> str:
    """One that needs no server."""
    return f"data:text/csv;base64,{base64.b64encode(numbers(document)).decode()}"


def is_page(file: Path) -> bool:
    with file.open("rb") as content:
        return b"<title>keepup</title>" in content.read(2000)


def holds_numbers(file: Path) -> bool:
    """Whether `numbers` made it."""
    start = _csv([])
    with file.open("rb") as content:
        return content.read(len(start)) == start


def _csv(rows: Iterable[list[Any]]) -> bytes:
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_HEADER)
    writer.writerows(map(_inert, row) for row in rows)
    return out.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads accents


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    return _BEFORE_FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell


def _page(**parts: str) -> str:
    return Template((_STATIC / "page.html").read_text("utf-8")).substitute(parts)
