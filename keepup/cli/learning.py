"""Commands that learn, and that use what was learned."""

import json
import shlex
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from consumers.errors import RunError
from keepup.cli import options as o

app = Typer()


@app.command()
def demo(
    context: Context,
    folder: o.Folder = Path("runs/demo"),
    model: o.Model = None,
    assignments: o.Set = None,
) -> None:
    """Watch t5-small learn a few made-up sittings."""
    from keepup.cli import demo

    demo.show(folder, o.given(context))


@app.command()
def replay(
    context: Context,
    folder: o.Folder,
    files: o.MaybeFiles = None,
    pair: o.Pair = None,
    model: o.Model = None,
    tokenizer: o.Tokenizer = None,
    strategy: o.Strategy = None,
    stage: o.Stage = None,
    test: o.Tests = None,
    terms: o.Terms = None,
    glossary: o.Glossary = None,
    speed: o.Speed = "max",
    since: o.Since = None,
    until: o.Until = None,
    limit: o.Limit = None,
    kafka: o.Kafka = None,
    db: o.Db = None,
    stream: o.Stream = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Translate, score and then learn each pair of some files. Run it again to resume."""
    from keepup.cli import display
    from keepup.run import replay, status

    run = o.run(context, must_exist=not files)
    replay.replay(run, o.playback(context) if files else None, glossary)
    display.print_status(run, status.status(run))
    display.print_next_steps(run)


@app.command("import")
def import_(
    context: Context,
    files: o.Files,
    folder: o.Folder,
    pair: o.Pair = None,
    model: o.Model = None,
    tokenizer: o.Tokenizer = None,
    train: Annotated[bool, Option("--train", help="Also queue the pairs for stages.")] = False,
    since: o.Since = None,
    until: o.Until = None,
    limit: o.Limit = None,
    kafka: o.Kafka = None,
    db: o.Db = None,
    stream: o.Stream = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Add an existing translation memory. It is indexed, but not translated or scored."""
    from keepup.run.importing import import_files

    added, read = import_files(o.run(context), o.playback(context).selection, train)
    there = f"; the other {read - added:,} were there already" if added < read else ""
    print(f"{folder}: imported {added:,} pairs{there}")
    if train and added:
        print(
            f"`serve` trains on them, and so does: keepup replay --run {shlex.quote(str(folder))}"
        )


@app.command()
def translate(
    context: Context,
    folder: o.MaybeFolder = None,
    version: o.Version = None,
    model: o.Model = None,
    pair: o.Pair = None,
    tokenizer: o.Tokenizer = None,
    glossary: o.Glossary = None,
    as_json: Annotated[bool, Option("--json", help="With matches, terms and warnings.")] = False,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Translate lines from standard input, with a run's model or with --model."""
    if (folder and model) or (version is not None and not folder):
        raise RunError("give --run, perhaps with --version, or else --model and --pair")
    from keepup.cli import lines
    from keepup.run import models
    from keepup.run.glossary import read_glossary
    from keepup.run.settings import validated
    from trainer.translator import Translator

    if not folder:
        settings = validated(o.given(context))
        terms = read_glossary(glossary, settings.languages) if glossary else {}
        loaded = models.placed(models.named_model(settings), settings)
        translator = Translator(loaded, settings.decoding, terms=terms)
        lines.translate(lambda texts: translator.translate(texts, [None] * len(texts)), as_json)
        return
    from keepup.run.live import LiveView

    run = o.run(context, must_exist=True)
    run.check_pair()
    terms = read_glossary(glossary, run.settings.languages) if glossary else {}
    with run.log(patient=False) as log, run.interpreter(log) as interpreter:
        live = LiveView(run, log, interpreter, version, terms=terms)
        lines.translate(lambda texts: live.now().answer((t, False, "") for t in texts), as_json)


@app.command()
def status(
    context: Context,
    folder: o.Folder,
    as_json: Annotated[bool, Option("--json", help="For programs.")] = False,
    kafka: o.Kafka = None,
    db: o.Db = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Show how far a run has come, and what it has gained."""
    from keepup.cli import display
    from keepup.run import status

    run = o.run(context, must_exist=True)
    if as_json:
        print(json.dumps(status.status(run), indent=1))
    else:
        display.print_status(run, status.status(run))


@app.command()
def history(
    context: Context,
    folder: o.Folder,
    as_json: Annotated[bool, Option("--json", help="For programs.")] = False,
    db: o.Db = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """List each promotion, refusal, roll-back and retraction, with its reason."""
    from keepup.cli import display

    run = o.run(context, must_exist=True)
    if as_json:
        print(json.dumps(run.results.decisions(), indent=1, default=datetime.isoformat))
    else:
        display.print_history(run)


@app.command()
def rollback(
    context: Context,
    folder: o.Folder,
    to: Annotated[int, Option(help="A kept version; 0 is the base.", metavar="VERSION", min=0)],
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Return to an earlier version: its weights and its memory."""
    from keepup.run import commands

    print(commands.roll_back(o.run(context, must_exist=True), to))


@app.command()
def retract(
    context: Context,
    folder: o.Folder,
    ids: Annotated[list[str], Argument(help="As in export --outputs.", metavar="ID...")],
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Take segments out of the memory and of all future training."""
    from keepup.run import commands

    print(commands.retract(o.run(context, must_exist=True), ids))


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
    from keepup.run import commands

    print(commands.rebase(o.run(context, must_exist=True)))
