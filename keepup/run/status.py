"""Where a run stands."""

from contextlib import suppress
from typing import Any

from consumers.errors import RunError
from keepup.run.folder import Run
from streams.cutting import last_batch
from streams.evaluations import Progress
from streams.log import Log
from streams.segments import Segment, parse


def segments_in(log: Log, progress: Progress) -> int:
    """Those learned and those waiting. Only the part that is not yet cut has to be read."""
    last = last_batch(log)
    uncut = log.scan("segments", last.end if last else 0, log.end("segments"))
    cut = last.counted - progress.counted if last else 0
    return progress.learned + cut + sum(isinstance(parse(record), Segment) for record in uncut)


def status(run: Run) -> dict[str, Any]:
    """As of the last checkpoint, or from the database if the trainer's folder is elsewhere."""
    settings, kept = run.settings, run.checkpoints.all()
    progress = kept[-1].state.progress if kept else run.results.progress()[1]
    with run.log(patient=False) as log:
        segments = segments_in(log, progress)
    return {
        "stream": run.stream,
        **settings.model_dump(include={"pair", "model", "strategy", "stage"}),
        "segments": segments,
        **progress.model_dump(mode="json", exclude={"type", "counted"}),
        "kept_versions": sorted({0, *(checkpoint.version for checkpoint in kept)}),
        "terms": _terms(run),
        "signatures": kept[-1].state.claim.signatures if kept else {},
    }


def _terms(run: Run) -> list[dict[str, Any]]:
    with suppress(RunError):  # the rest stands without the database
        return run.results.terms() if run.settings.terms else []
    return []
