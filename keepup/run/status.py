"""Where a run stands."""

from contextlib import suppress
from typing import Any

from consumers.errors import RunError
from keepup.run.folder import Run
from streams.evaluations import Progress
from streams.interpreter import Interpreter


def segments_in(interpreter: Interpreter, progress: Progress) -> int:
    """Those learned and those waiting."""
    return progress.learned + interpreter.to_learn(progress.position)


def status(run: Run) -> dict[str, Any]:
    settings, kept = run.settings, run.checkpoints.all()
    progress = run.progress()
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        segments, view = segments_in(interpreter, progress), interpreter.served(progress.position)
        pairs, imported = view.count(), view.within(*view.imports).count()
        # A roll-back counts before the trainer reaches it.
        if rolled_back := interpreter.rollbacks(progress.position):
            hashes = {c.version: c.state.progress.weights_sha256 for c in kept}
            progress.version, progress.weights_sha256 = rolled_back[-1], hashes.get(rolled_back[-1])
    return {
        "stream": run.stream,
        **settings.model_dump(include={"pair", "model", "strategy", "stage"}),
        "segments": segments,
        "pairs": pairs,
        "imported": imported,
        **progress.model_dump(mode="json", exclude={"type", "counted"}),
        "kept_versions": sorted({0, *(checkpoint.version for checkpoint in kept)}),
        "terms": _terms(run),
        "signatures": kept[-1].state.claim.signatures if kept else {},
    }


def _terms(run: Run) -> list[dict[str, Any]]:
    with suppress(RunError):  # the rest stands without the database
        return run.results.terms() if run.settings.terms else []
    return []
