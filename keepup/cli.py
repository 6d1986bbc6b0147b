"""The command line. Commands import what they need, so that --help and status are quick.

`options` reads the shared options from the context, which is why they look unused here.
"""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

from consumers.errors import RunError
from keepup import options as o
from keepup import process

app = Typer(
    help="Keep a translation model current with a stream of finished translations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
ROLE = "One role each, for separate processes or machines"


@app.command()
def demo(
    context: Context,
    folder: o.Folder = Path("runs/demo"),
    model: o.Model = None,
    assignments: o.Set = None,
) -> None:
    """Watch t5-small learn a few made-up sittings."""
    from keepup import demo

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
    from keepup import display, replay, status

    run = o.run(context, must_exist=not files)
    replay.replay(run, o.playback(context) if files else None)
    display.print_status(run, status.status(run))
    display.print_next_steps(run)


@app.command()
def translate(
    context: Context,
    folder: o.MaybeFolder = None,
    version: o.Version = None,
    model: o.Model = None,
    pair: o.Pair = None,
    tokenizer: o.Tokenizer = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Translate lines from standard input, with a run's model or with --model."""
    if (folder and model) or (version is not None and not folder):
        raise RunError("give --run, perhaps with --version, or else --model and --pair")
    from keepup import lines, models
    from keepup.settings import validated

    if folder:
        run = o.run(context, must_exist=True)
        settings, translator = run.settings, models.run_model(run, version)
        if settings.languages != translator.origin.pair:
            raise RunError(f"{folder} translates {'-'.join(translator.origin.pair)}, not {pair}")
    else:
        settings = validated(o.given(context))
        translator = models.named_model(settings)
    lines.translate(models.placed(translator, settings), settings.decoding)


@app.command()
def read(
    context: Context,
    files: o.Files,
    pair: o.Pair = None,
    since: o.Since = None,
    until: o.Until = None,
    limit: o.Limit = None,
) -> None:
    """Print the pairs in some files as JSON Lines: id, time, source, target."""
    from keepup.inputs import fit_rows
    from keepup.settings import validated
    from producers.replay import Spool

    languages = validated(o.given(context)).languages
    spool = Spool(fit_rows(o.playback(context).selection, languages))
    sys.stdout.buffer.writelines(value + b"\n" for value in spool)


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
    from keepup import display, status

    run = o.run(context, must_exist=True)
    if as_json:
        print(json.dumps(status.status(run), indent=1))
    else:
        display.print_status(run, status.status(run))


@app.command()
def export(
    context: Context,
    folder: o.Folder,
    outputs: Annotated[Path | None, Option(help="JSON Lines of every output; - prints.")] = None,
    test_name: Annotated[str | None, Option("--test", help="That test set's outputs.")] = None,
    opennmt: Annotated[Path | None, Option(help="The model, as an OpenNMT-py checkpoint.")] = None,
    huggingface: Annotated[Path | None, Option(help="The model, for Transformers.")] = None,
    version: o.Version = None,
    kafka: o.Kafka = None,
    db: o.Db = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Write out a run's outputs or its model."""
    from keepup import export

    if not (outputs or opennmt or huggingface) or (test_name and not outputs):
        raise RunError("give --outputs FILE [--test NAME], --opennmt FILE or --huggingface DIR")
    if version is not None and not (test_name or opennmt or huggingface):
        raise RunError("--version goes with --test, --opennmt or --huggingface")
    run = o.run(context, must_exist=True)
    if outputs:
        export.outputs(run, outputs, test_name, version)
    if opennmt:
        export.opennmt(run, opennmt, version)
    if huggingface:
        export.huggingface(run, huggingface, version)


@app.command(rich_help_panel=ROLE)
def produce(
    context: Context,
    folder: o.Folder,
    files: o.Files,
    pair: o.Pair = None,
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
    """Send the pairs in some files to the stream."""
    from keepup import roles

    roles.produce(o.run(context), o.playback(context))


@app.command(rich_help_panel=ROLE)
def cut(
    context: Context,
    folder: o.Folder,
    pair: o.Pair = None,
    strategy: o.Strategy = None,
    stage: o.Stage = None,
    kafka: o.Kafka = None,
    db: o.Db = None,
    stream: o.Stream = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Cut the stream's segments into stages and sentence updates."""
    from keepup import roles

    roles.cut(o.run(context))


@app.command(rich_help_panel=ROLE)
def train(
    context: Context,
    folder: o.Folder,
    pair: o.Pair = None,
    model: o.Model = None,
    tokenizer: o.Tokenizer = None,
    strategy: o.Strategy = None,
    stage: o.Stage = None,
    test: o.Tests = None,
    kafka: o.Kafka = None,
    db: o.Db = None,
    stream: o.Stream = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Translate, score and learn the stream's batches."""
    from keepup import roles

    roles.train(o.run(context))


@app.command(rich_help_panel=ROLE)
def record(
    context: Context,
    folder: o.Folder,
    kafka: o.Kafka = None,
    db: o.Db = None,
    stream: o.Stream = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Write the stream's evaluations to the database."""
    from keepup import roles

    roles.record(o.run(context))


def main(arguments: list[str] | None = None) -> None:
    with process.guarded():
        app(arguments, prog_name="keepup")
