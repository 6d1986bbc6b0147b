"""Commands that look after a run: finding and undoing, other settings, backups."""

import getpass
import json
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from consumers.errors import RunError
from keepup.cli import options as o
lazy from keepup.run import commands, erasure, retracting, settings
lazy from keepup.run.backup import back_up
lazy from keepup.run.finding import Search, as_row
lazy from keepup.run.folder import Run
lazy from keepup.run.retracting import Retraction
lazy from producers.times import parse_day

app = Typer()
Ids = Annotated[list[str] | None, Argument(help="As `find` lists them.", metavar="ID...")]
Author = Annotated[str | None, Option(help="Only this author's.", metavar="NAME")]
Since = Annotated[str | None, Option("--from", help="The first day, in UTC.", metavar="DATE")]
Until = Annotated[str | None, Option(help="The last day.", metavar="DATE")]
Yes = Annotated[bool, Option("--yes", help="Do it, and don't only show what would be done.")]
MOST_SHOWN = 10  # pairs of a preview


@app.command()
def find(
    context: Context,
    folder: o.Folder,
    text: Annotated[str | None, Argument(help="In the source or the target.")] = None,
    author: Author = None,
    since: Since = None,
    until: Until = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Print the pairs that count as JSON Lines, oldest first."""
    run, search = o.run(context, must_exist=True), _search(context)
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        for pair in search.pairs(interpreter.served(run.progress().position)):
            sys.stdout.buffer.write(json.dumps(as_row(pair), ensure_ascii=False).encode() + b"\n")


@app.command()
def rollback(
    context: Context,
    folder: o.Folder,
    to: Annotated[int, Option(help="A kept version; 0 is the base.", metavar="VERSION", min=0)],
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Return to an earlier version: its weights and its memory."""
    said = commands.roll_back(run := o.run(context, must_exist=True), to, _user())
    commands.apply(run)
    print(said)


@app.command()
def retract(
    context: Context,
    folder: o.Folder,
    ids: Ids = None,
    author: Author = None,
    since: Since = None,
    until: Until = None,
    keep_weights: Annotated[
        bool, Option("--keep-weights", help="Leave what the weights have learned of them.")
    ] = False,
    yes: Yes = False,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Take segments out of the memory and the weights. Others' work stays."""
    if not (ids or author):
        raise RunError("give ids, or --author; `keepup find` lists both")
    run = o.run(context, must_exist=True)
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        search = _search(context)
        plan = retracting.plan(run, interpreter, ids or [], search, keep_weights=keep_weights)
        if not plan.pairs:
            raise RunError("no segment is left to retract; `keepup find` lists those that count")
        if not (ids or yes):
            return _preview(plan, "retracted")
        plan.send(run, log, interpreter, _user())
    commands.apply(run)
    print(f"retracted {len(plan.pairs):,}: out of the memory, and of all training from now on")
    _print_consequences(plan)


@app.command()
def erase(
    context: Context,
    folder: o.Folder,
    ids: Ids = None,
    yes: Yes = False,
    db: o.Db = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Remove every trace of some segments' text. With no ids, finish an earlier erasure."""
    run = o.run(context, must_exist=True)
    if not run.base_folder.exists():
        raise RunError(f"{run.folder}: no model here; give the trainer's run folder")
    if yes and run.settings.kafka and not commands.is_idle(run):
        raise RunError(erasure.STOP_FIRST)
    if yes or not ids:
        erasure.complete(run)
    if ids and not _begin_erasure(run, ids, yes):
        return
    erasure.complete(run)
    print(f"Erasure is complete. It can't reach: {'; '.join(erasure.out_of_reach(run))}.")


@app.command()
def rebase(
    context: Context,
    folder: o.Folder,
    model: o.Model = None,
    tokenizer: o.Tokenizer = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Go on from another base model. The memory, the glossary and the history stay."""
    print(commands.rebase(o.run(context, must_exist=True), _user()))


@app.command()
def configure(
    context: Context,
    folder: o.Folder,
    strategy: o.Strategy = None,
    stage: o.Stage = None,
    assignments: o.Set = None,
) -> None:
    """Change how a run learns and decodes from here on, also while it serves."""
    # Only what is said here changes. Variables may still name the broker and the like.
    options = {"strategy": strategy, "stage": stage}
    changes = settings.assigned(assignments or []) | {k: v for k, v in options.items() if v}
    run = Run(folder, settings.given(None, [], {}), must_exist=True)
    changed = commands.configure(run, changes, _user())
    when = "now" if commands.apply(run) else "once the trainer gets there"
    print(f"In force {when}: {json.dumps(changed)}")


@app.command()
def backup(
    context: Context,
    folder: o.Folder,
    out: Annotated[Path, Option(help="A new folder.", metavar="DIR", show_default=False)],
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Copy a run, also while it serves. The copy is a run folder."""
    back_up(o.run(context, must_exist=True), out)
    print(f"{out} is a run folder, with every edit up to the start of this backup")


def _begin_erasure(run: Run, ids: list[str], yes: bool) -> bool:
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        plan = retracting.plan(run, interpreter, ids, Search(), erase=True)
        if yes:
            plan.send(run, log, interpreter, _user())
            _print_consequences(plan)
        else:
            _preview(plan, "erased")
    return yes


def _preview(plan: Retraction, done: str) -> None:
    print(f"{len(plan.pairs):,} would be {done}:")
    for pair in plan.pairs[:MOST_SHOWN]:
        print(f"  {pair.id!r}: {pair.source[:60]!r} → {pair.target[:60]!r}")
    _print_consequences(plan)
    print("Nothing has changed. To go ahead, add --yes.")


def _print_consequences(plan: Retraction) -> None:
    if plan.twins:
        ids = shlex.join(pair.id for pair in plan.twins[:20])
        print(f"The same text still counts under {len(plan.twins):,} more: {ids}")
    if plan.weights is not None:
        print(
            f"The weights go back to version {plan.weights}, with the whole remaining memory. "
            f"Later versions are dropped, and up to {plan.again:,} pairs are learned again."
        )


def _search(context: Context) -> Search:
    params = context.params
    since, until = (params[name] and parse_day(params[name]) for name in ("since", "until"))
    return Search(params.get("text"), params["author"], since, until)


def _user() -> str | None:
    with suppress(KeyError, OSError):  # in a container, a user may have no name
        return getpass.getuser()
    return None
