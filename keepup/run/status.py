"""Where a run stands."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from consumers.errors import RunError
from keepup.run import erasure
from keepup.run.folder import Run
from streams.errors import StreamError
from streams.evaluations import Progress
from streams.interpreter import Interpreter
from streams.segments import Origin


def segments_in(interpreter: Interpreter, progress: Progress) -> int:
    """Those learned and those waiting."""
    return progress.learned + interpreter.to_learn(progress.position)


def status(run: Run) -> dict[str, Any]:
    kept, progress = run.checkpoints.all(), run.progress()
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        segments, view = segments_in(interpreter, progress), interpreter.served(progress.position)
        settings, erasing = run.current_settings(interpreter), erasure.is_pending(run, interpreter)
        changed = interpreter.changed_settings
        pairs, imported = view.count(), view.within(*view.imports).count()
        # A roll-back counts before the trainer reaches it.
        if rolled_back := interpreter.returns(progress.position):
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
        "changed_settings": changed,
        "erasing": erasing,
        "disk_bytes": _disk_use(run.folder),
        "terms": _terms(run),
        "signatures": kept[-1].state.claim.signatures if kept else {},
    }


def history(run: Run) -> list[dict[str, Any]]:
    """The decisions, each with who asked for it. A command is the last record of its batch."""
    decisions, names = run.results.decisions(), {}
    with suppress(StreamError), run.log(patient=False) as log, run.interpreter(log) as interpreter:
        names = interpreter.signatures()  # the rest stands without the broker
    return [row | {"by": names.get(row["position"] - 1)} for row in decisions]


def by_author(run: Run, interpreter: Interpreter) -> list[dict[str, Any]]:
    """The words that each was spared. Authors are only in the log, out of a dashboard's reach."""
    scored = f"SELECT position, author FROM pairs WHERE author != '' AND origin < {Origin.QUEUED}"
    authors, sums = dict(interpreter.db.rows(scored)), defaultdict[str, Counter[str]](Counter)
    for row in run.results.edits():
        if author := authors.get(row["position"]):
            saved = row["baseline_ter_edits"] - row["ter_edits"]
            sums[author].update(sentences=1, words=row["ter_reference_length"], words_saved=saved)
    return [{"author": author, **sums[author]} for author in sorted(sums)]


def _disk_use(folder: Path) -> int:
    """Checkpoints share files, and each counts once."""
    sizes = {}
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # the trainer pruned it while we looked
            found = file.stat()
            sizes[found.st_ino] = found.st_size
    return sum(sizes.values())


def _terms(run: Run) -> list[dict[str, Any]]:
    with suppress(RunError):  # the rest stands without the database
        return run.results.terms() if run.settings.terms else []
    return []
