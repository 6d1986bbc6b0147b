"""Commands that learn, and that use what was learned."""

import json
import shlex
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from consumers.errors import RunError
from keepup.cli import options as o
from keepup.run.process import starting_up
lazy from keepup.cli import demo, display, documents, lines
lazy from keepup.run import replay, status
lazy from keepup.run.glossary import read_glossary
lazy from keepup.run.importing import import_files
lazy from keepup.run.settings import validated
lazy from keepup.run.translating import translating
lazy from producers.documents.pieces import Piece

app = Typer()


@app.command("demo")
def demo_command(
    context: Context,
    folder: o.Folder = Path("runs/demo"),
    model: o.Model = None,
    assignments: o.Set = None,
) -> None:
    """Watch t5-small learn a few made-up sittings."""
    demo.show(folder, o.given(context))


@app.command("replay")
def replay_command(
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
    files: Annotated[
        list[Path] | None, Argument(help="XLIFF, PO, DOCX, HTML, Markdown, SRT or plain text.")
    ] = None,
    out: Annotated[Path | None, Option(help="Where their translations go.", metavar="DIR")] = None,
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
    """Translate documents, or lines from standard input, with a run's model or with --model."""
    if (folder and model) or (version is not None and not folder):
        raise RunError("give --run, perhaps with --version, or else --model and --pair")
    if bool(files) != bool(out) or (files and as_json):
        raise RunError("give documents with --out DIR, or else lines on standard input")
    if run := o.run(context, must_exist=True) if folder else None:
        run.check_pair()
    settings = run.settings if run else validated(o.given(context))
    terms = read_glossary(glossary, settings.languages) if glossary else {}
    job = files and out and documents.Documents(files, out, settings.languages)
    with ExitStack() as stack:
        with starting_up():
            translate_all = stack.enter_context(
                translating(run, settings, version, terms, note=bool(job))
            )
        if job:
            job.translate(translate_all)
        else:
            lines.translate(lambda texts: translate_all([*map(Piece, texts)]), as_json)


@app.command("status")
def status_command(
    context: Context,
    folder: o.Folder,
    as_json: Annotated[bool, Option("--json", help="For programs.")] = False,
    kafka: o.Kafka = None,
    db: o.Db = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Show how far a run has come, and what it has gained."""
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
    """List each promotion, refusal and command, with its reason and who gave it."""
    run = o.run(context, must_exist=True)
    if as_json:
        print(json.dumps(status.history(run), indent=1, default=datetime.isoformat))
    else:
        display.print_history(run, status.history(run))
