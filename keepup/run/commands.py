"""Roll-back, retraction and rebasing: events in the log, so that a replay of it repeats them."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from consumers.errors import RunError
from keepup.run.folder import ROLES, Run
from keepup.run.settings import validated
from keepup.server.dashboard.settings import Dashboard
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import Command, Rebase, Retract, Rollback, as_entry

SHORT_BACKLOG = 200  # pairs; behind more, the event waits for the next replay or serve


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
        view, texts = interpreter.view(), {(p.source, p.target) for *_, p in sent.values()}
        twins = [
            p.id for source, target in texts for p in view.with_source(source) if p.target == target
        ]
    _apply(run)
    lines = [f"retracted {len(ids)}: out of the memory, and of all training from now on"]
    if twins:
        lines.append(
            f"The same text still counts under {len(twins)} more: {shlex.join(twins[:20])}"
        )
    first = min(pairs[0].position for pairs in sent.values())
    them = "it" if len(ids) == 1 else "them"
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


def rebase(run: Run) -> str:
    """To the model that the command names. The old one's loading options do not carry over."""
    from consumers.learner.consumer import fingerprint
    from keepup.run import models

    run.check_pair()
    if not run.base_folder.exists():
        raise RunError(f"{run.folder}: no model here; give the trainer's run folder")
    settings = validated(run.given | {"pair": run.settings.pair})
    base = models.named_model(settings)
    command = Rebase(type="rebase", base=fingerprint(base), name=settings.model)
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        models.keep_base(run, base, command.base)
        _send(run, log, interpreter, [command])
    del base  # the trainer loads the run's copy
    given = {key: value for key, value in run.given.items() if key not in ("model", "loading")}
    when = "now" if _apply(Run(run.folder, given)) else "once the trainer gets there"
    return f"{command.name} serves {when}, with the whole memory and the glossary"


def _send(run: Run, log: Log, interpreter: Interpreter, commands: Sequence[Command]) -> int:
    """Gives a position before them."""
    if run.checkpoints.ahead:  # and so no trainer is at work
        run.checkpoints.discard()
    start = interpreter.position
    log.append("segments", [*map(as_entry, commands)])
    interpreter.catch_up(log)
    return start


def _apply(run: Run) -> bool:
    """With no trainer at work, this does its part, if that is little. Says whether it did."""
    if run.settings.kafka or not run.base_folder.exists():
        return False
    with run.log() as log, run.interpreter(log) as interpreter:
        waiting = interpreter.to_learn(run.progress().position)
    idle = False
    with suppress(RunError), run.lock("replay", "serve", *ROLES):
        idle = True
    if due := idle and waiting <= SHORT_BACKLOG:
        from keepup.run.replay import replay

        run.settings = run.settings.model_copy(update={"dashboard": Dashboard(enabled=False)})
        replay(run, None)
    return due
