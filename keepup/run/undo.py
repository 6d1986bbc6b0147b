"""Roll-back and retraction: events in the log, so that a replay of it repeats them."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from consumers.errors import RunError
from keepup.run.folder import ROLES, Run
from keepup.server.dashboard.settings import Dashboard
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import Command, Retract, Rollback, as_entry

SHORT_BACKLOG = 200  # records; behind more, the event waits for the next replay or serve


def roll_back(run: Run, version: int) -> str:
    run.checkpoints.of_version(version, "--to")
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        start = _send(run, log, interpreter, [Rollback(type="rollback", to=version)])
        if version not in interpreter.rollbacks(start):
            raise RunError(
                f"--to {version}: the trainer has just removed that version; nothing is undone"
            )
    _apply(run)
    return f"version {version} serves again; what was learned after it is set aside"


def retract(run: Run, ids: Sequence[str]) -> str:
    ids = list(dict.fromkeys(ids))
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        sent = {name: interpreter.ever("id = ?", name) for name in ids}
        if unknown := [name for name in ids if not sent[name]]:
            raise RunError(f"no segment has the id {min(unknown)!r}; export --outputs lists them")
        _send(run, log, interpreter, [Retract(type="retract", id=name) for name in ids])
        view, texts = interpreter.view(), {pairs[-1][3:5] for pairs in sent.values()}
        twins = [
            p.id for source, target in texts for p in view.with_source(source) if p.target == target
        ]
    _apply(run)
    lines = [f"retracted {len(ids)}: out of the memory, and of all training from now on"]
    if twins:
        lines.append(
            f"The same text still counts under {len(twins)} more: {shlex.join(twins[:20])}"
        )
    first, them = (
        min(pairs[0].position for pairs in sent.values()),
        "it" if len(ids) == 1 else "them",
    )
    versions = run.checkpoints.positions()
    if all(position <= first for position in versions.values()):
        lines.append(f"No version has seen {them}.")
    else:
        last = max(
            (version for version, position in versions.items() if position <= first), default=0
        )
        command = f"keepup rollback --run {shlex.quote(str(run.folder))} --to {last}"
        lines.append(
            f"Of those kept, the last version that never saw {them} is {last}. "
            f"To take {them} out of the weights too: {command}"
        )
    return "\n".join(lines)


def _send(run: Run, log: Log, interpreter: Interpreter, commands: Sequence[Command]) -> int:
    """Gives a position before them."""
    if run.checkpoints.ahead:  # and so no trainer is at work
        run.checkpoints.discard()
    start = interpreter.position
    log.append("segments", [*map(as_entry, commands)])
    interpreter.catch_up(log)
    return start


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
