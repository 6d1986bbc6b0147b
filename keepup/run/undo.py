"""Roll-back and retraction: events in the log, so that a replay of it repeats them."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select

from consumers.errors import RunError
from consumers.recorder.consumer import Recorder
from consumers.recorder.tables import segments
from keepup.run.folder import ROLES, Run
from keepup.server.dashboard.settings import Dashboard
from streams.log import Log
from streams.segments import Retract, Rollback, Segment, id_of, parse

SHORT_BACKLOG = 200  # records; behind more, the event waits for the next replay or serve


def roll_back(run: Run, version: int) -> str:
    run.checkpoints.of_version(version, "--to")
    with run.log(patient=False) as log:
        log.append("segments", [(None, _json(Rollback(type="rollback", to=version)))])
    _apply(run)
    return f"version {version} serves again; what was learned after it is set aside"


def retract(run: Run, ids: Sequence[str]) -> str:
    ids = list(dict.fromkeys(ids))
    with run.log(patient=False) as log:
        scored_by = _versions(run, log, ids)
        events = (Retract(type="retract", id=segment_id) for segment_id in ids)
        log.append("segments", [(None, _json(event)) for event in events])
    _apply(run)
    done = f"retracted {len(ids)}: out of the memory, and of all training from now on"
    if not scored_by:
        return f"{done}\nNo version has seen {'it' if len(ids) == 1 else 'them'}."
    last = min(scored_by)
    kept = max(version for version in run.checkpoints.versions() if version <= last)
    command = f"keepup rollback --run {shlex.quote(str(run.folder))} --to {kept}"
    return (
        f"{done}\nThe last version that never saw {'it' if len(ids) == 1 else 'them'} is {last}"
        f"{'' if kept == last else f', and the last such that is kept is {kept}'}. "
        f"To take it out of the weights too: {command}"
    )


def _json(event: Retract | Rollback) -> bytes:
    return event.model_dump_json().encode()


def _versions(run: Run, log: Log, ids: list[str]) -> list[int]:
    """Those that first translated these segments. Refuses an id that the log lacks."""
    if not run.settings.kafka:
        Recorder(log, run.engine, run.stream).catch_up()
    position, rows = run.results.progress()[1].position, []
    if position:
        query = select(*segments.c["id", "version"]).where(segments.c.stream == run.stream)
        with run.results.connect() as connection:
            rows = list(connection.execute(query.where(segments.c.id.in_(ids))))
    unknown = set(ids) - {row.id for row in rows}
    for record in log.scan("segments", position, log.end("segments")) if unknown else ():
        if isinstance(event := parse(record), Segment):
            unknown.discard(id_of(event, record))
    if unknown:
        raise RunError(f"no segment has the id {min(unknown)!r}; export --outputs lists them")
    return [row.version for row in rows]


def _apply(run: Run) -> None:
    """Translations obey the log at once. With no trainer at work, this does its bookkeeping."""
    latest = run.checkpoints.latest()
    if run.settings.kafka or not latest:
        return
    with run.log() as log:
        waiting = log.end("segments") - latest.state.progress.position
    idle = False
    with suppress(RunError), run.lock("replay", *ROLES):
        idle = True
    if idle and waiting <= SHORT_BACKLOG:
        from keepup.run.replay import replay

        run.settings = run.settings.model_copy(update={"dashboard": Dashboard(enabled=False)})
        replay(run, None)
