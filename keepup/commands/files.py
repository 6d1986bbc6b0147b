"""Commands that bring files in and write them out."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

from consumers.errors import RunError
from keepup import options as o

app = Typer()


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
