"""Commands that bring files in and write them out."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from consumers.errors import RunError
from keepup.cli import options as o
lazy from keepup.run import export
lazy from keepup.run.inputs import fit_rows
lazy from keepup.run.settings import validated
lazy from producers.hansard.fetch import Fetcher, parse_sittings
lazy from producers.replay import Spool

HOUSE_OF_COMMONS = "https://www.ourcommons.ca"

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
    languages = validated(o.given(context)).languages
    spool = Spool(fit_rows(o.playback(context).selection, languages))
    sys.stdout.buffer.writelines(value + b"\n" for value in spool)


@app.command()
def fetch(
    session: Annotated[str, Argument(help="The parliament and its session.", metavar="44-1")],
    sittings: Annotated[str, Option(help="Their numbers.", metavar="1-20", show_default=False)],
    out: Annotated[Path, Option(help="Where the files go.", metavar="DIR")] = Path("hansard"),
    pause: Annotated[float, Option(help="Seconds between requests.", min=0, max=3600)] = 2,
    site: Annotated[str, Option(help="The site, or a mirror.", metavar="URL")] = HOUSE_OF_COMMONS,
) -> None:
    """Download House of Commons sittings in English and French, and print the files' names."""
    for file in Fetcher(site, out, pause).fetch(session, parse_sittings(sittings)):
        print(file, flush=True)


@app.command("export")
def export_command(
    context: Context,
    folder: o.Folder,
    outputs: Annotated[Path | None, Option(help="JSON Lines of every output; - prints.")] = None,
    test_name: Annotated[str | None, Option("--test", help="That test set's outputs.")] = None,
    tmx: Annotated[Path | None, Option(help="The translations so far, as TMX; - prints.")] = None,
    opennmt: Annotated[Path | None, Option(help="The model, as an OpenNMT-py checkpoint.")] = None,
    huggingface: Annotated[Path | None, Option(help="The model, for Transformers.")] = None,
    version: o.Version = None,
    kafka: o.Kafka = None,
    db: o.Db = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Write out a run's outputs, its translation memory or its model."""
    if not (outputs or tmx or opennmt or huggingface) or (test_name and not outputs):
        raise RunError(
            "give --outputs FILE [--test NAME], --tmx FILE, --opennmt FILE or --huggingface DIR"
        )
    if version is not None and not (test_name or opennmt or huggingface):
        raise RunError("--version goes with --test, --opennmt or --huggingface")
    run = o.run(context, must_exist=True)
    if outputs:
        export.outputs(run, outputs, test_name, version)
    if tmx:
        export.tmx(run, tmx)
    if opennmt:
        export.opennmt(run, opennmt, version)
    if huggingface:
        export.huggingface(run, huggingface, version)
