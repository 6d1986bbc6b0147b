"""Where a roll-back leads. The trainer decides that once, and every later reading obeys it."""

from collections.abc import Callable, Iterator, Mapping

from streams.evaluations import Decision, Progress
from streams.log import Log, Record

REFUSED = -1
PAGE = 200  # records
_DECISION, _PROGRESS = b'{"type":"decision"', b'{"type":"progress"'


def returns_to(
    log: Log | None,
    kept: Callable[[], Mapping[int, int]],
    version: int,
    position: int,
    written: float,
) -> int | None:
    """For a roll-back at a position: that of its version, REFUSED, or None while nobody knows.

    Which versions are kept depends on timing and settings, so a rebuild must not ask that again.
    """
    if not version:
        return 0
    if log:
        for record in _since(log, written):
            if record.value.startswith(_DECISION):
                decision = Decision.model_validate_json(record.value)
                if decision.position == position + 1 and decision.kind in (
                    "refused",
                    "rolled_back",
                ):
                    return REFUSED if decision.kind == "refused" else made_at(log, version)
    return kept().get(version)


def made_at(log: Log, version: int) -> int:
    """The position at which the trainer first announced a version."""
    records = log.scan("evaluations", 0, log.end("evaluations"))
    reports = (
        Progress.model_validate_json(r.value) for r in records if r.value.startswith(_PROGRESS)
    )
    return next(progress.position for progress in reports if progress.version == version)


def _since(log: Log, written: float) -> Iterator[Record]:
    """At least the evaluations that were written after a moment."""
    for end in range(log.end("evaluations"), 0, -PAGE):
        page = list(log.scan("evaluations", max(end - PAGE, 0), end))
        yield from page
        if page[0].written < written:
            return
