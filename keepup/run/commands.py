"""Roll-back, rebasing and other settings: events in the log, so that a replay repeats them."""

from collections.abc import Sequence
from contextlib import suppress

from consumers.errors import RunError
from consumers.learner.state import CHANGEABLE, is_changeable
from keepup.run.folder import ROLES, Run
from keepup.run.settings import Values, merged, validated
from keepup.server.dashboard.settings import Dashboard
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import Command, Rebase, Reconfigure, Rollback, as_entry
lazy from consumers.learner.consumer import fingerprint
lazy from keepup.run import models
lazy from keepup.run.replay import replay

SHORT_BACKLOG = 200  # pairs; behind more, the event waits for the next replay or serve


def roll_back(run: Run, version: int, by: str | None = None) -> str:
    run.checkpoints.of_version(version, "--to")
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        start = send(run, log, interpreter, [Rollback(type="rollback", to=version, by=by)])
        if version not in interpreter.rollbacks(start):
            raise RunError(f"--to {version}: that version has just been removed; nothing is undone")
    return f"version {version} serves again; what was learned after it is set aside"


def configure(run: Run, changes: Values, by: str | None = None) -> Values:
    """Gives all that has changed since the run began."""
    if not changes or not all(map(is_changeable, changes)):
        raise RunError(f"only these settings can change, and one must: {', '.join(CHANGEABLE)}")
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        changes = merged(interpreter.changed_settings, changes)
        plan = validated(merged(run.settings.storable(), changes)).plan
        command = Reconfigure(
            type="settings",
            changes=changes,
            plan=plan.model_dump(mode="json"),
            stage=plan.rule.stage,
            updates=plan.rule.updates,
            by=by,
        )
        send(run, log, interpreter, [command])
    return changes


def rebase(run: Run, by: str | None = None) -> str:
    """To the model that the command names. The old one's loading options do not carry over."""
    run.check_pair()
    if not run.base_folder.exists():
        raise RunError(f"{run.folder}: no model here; give the trainer's run folder")
    settings = validated(run.given | {"pair": run.settings.pair})
    base = models.named_model(settings)
    command = Rebase(type="rebase", base=fingerprint(base), name=settings.model, by=by)
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        models.keep_base(run, base, command.base)
        send(run, log, interpreter, [command])
    del base  # the trainer loads the run's copy
    given = {key: value for key, value in run.given.items() if key not in ("model", "loading")}
    when = "now" if apply(Run(run.folder, given)) else "once the trainer gets there"
    return f"{command.name} serves {when}, with the whole memory and the glossary"


def send(run: Run, log: Log, interpreter: Interpreter, commands: Sequence[Command]) -> int:
    """Gives a position before them."""
    if run.checkpoints.ahead:  # and so no trainer is at work
        run.checkpoints.discard()
    start = interpreter.position
    log.append("segments", [*map(as_entry, commands)])
    interpreter.catch_up(log)
    return start


def apply(run: Run) -> bool:
    """With no trainer at work, this does its part, if that is little. Says whether it did."""
    if run.settings.kafka or not run.base_folder.exists():
        return False
    with run.log() as log, run.interpreter(log) as interpreter:
        reached, made_at = run.progress().position, run.checkpoints.positions()
        again = (made_at.get(version, 0) for version in interpreter.unlearnings(reached))
        waiting = interpreter.to_learn(min([reached, *again]))
    if due := waiting <= SHORT_BACKLOG and is_idle(run):
        finish_the_log(run)
    return due


def is_idle(run: Run) -> bool:
    with suppress(RunError), run.lock("replay", "serve", *ROLES):
        return True
    return False


def finish_the_log(run: Run) -> None:
    run.settings = run.settings.model_copy(update={"dashboard": Dashboard(enabled=False)})
    replay(run, None)
