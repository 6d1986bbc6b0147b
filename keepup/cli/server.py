"""The command that takes live edits."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

from keepup.cli import options as o

app = Typer()
PORT = 8500  # where OPUS-CAT's plug-ins look


@app.command()
def serve(
    context: Context,
    folder: o.Folder,
    pair: o.Pair = None,
    model: o.Model = None,
    tokenizer: o.Tokenizer = None,
    strategy: o.Strategy = None,
    stage: o.Stage = None,
    test: o.Tests = None,
    glossary: o.Glossary = None,
    host: Annotated[
        str | None, Option(help="Any but loopback needs KEEPUP_WEB__TOKEN.", metavar="ADDRESS")
    ] = None,
    port: Annotated[int, Option(help="0 is any free one.", metavar="N", min=0, max=65535)] = PORT,
    watch: Annotated[
        Path | None, Option(help="Learn from the TMX and XLIFF files saved here.", metavar="DIR")
    ] = None,
    kafka: o.Kafka = None,
    db: o.Db = None,
    stream: o.Stream = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Translate over HTTP, and learn from the corrections that come back."""
    from keepup.server.startup import serve

    run = o.run(context)
    # Not among the settings that the run remembers: opening it to others is said each time.
    web = run.settings.web.model_copy(update={"host": host} if host else {})
    serve(run, web, port, watch, glossary)
