"""`keepup report`: the page as a file, with its numbers beside it."""

from collections.abc import Sequence
from pathlib import Path

from consumers.errors import RunError
from consumers.files import written_aside
from dashboards.page import answers, report
from keepup.run.folder import Run
from keepup.server.dashboard.page import document
from streams.evaluations import now


def of_runs(runs: Sequence[Run]) -> answers.Document:
    for run in runs:
        if not run.results.progress()[0]:
            raise RunError(f"{run.folder}: no results are recorded yet")
    return document(runs, whole=True)


def write(results: answers.Document, page: Path) -> Path:
    """Gives the path of the numbers."""
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise RunError(f"--out {page}: name an .html file")
    numbers = page.with_suffix(".csv")
    for file, is_ours in (page, report.is_page), (numbers, report.holds_numbers):
        if file.exists() and not is_ours(file):
            raise RunError(
                f"{file} is no earlier report's, and would be lost; choose another --out"
            )
    results = results | {"colours": answers.COLOURS, "made": f"{now():%Y-%m-%d %H:%M} UTC"}
    contents = {page: report.standalone_page(results).encode(), numbers: report.numbers(results)}
    for file, content in contents.items():
        with written_aside(file) as aside:
            aside.write_bytes(content)
    return numbers
