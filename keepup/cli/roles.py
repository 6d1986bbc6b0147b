"""The four roles, a command each."""

from typing import Annotated

from typer import Context, Option, Typer

from keepup.cli import options as o
lazy from keepup.run import roles

app = Typer()
ROLE = "One role each, for separate processes or machines"
MetricsPort = Annotated[
    int | None, Option(help="Serve Prometheus's /metrics here.", metavar="N", min=0, max=65535)
]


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
    roles.produce([o.run(context)], o.playback(context))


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
    metrics_port: MetricsPort = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Cut the stream's segments into stages and sentence updates."""
    roles.cut([o.run(context)], metrics_port)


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
    terms: o.Terms = None,
    kafka: o.Kafka = None,
    db: o.Db = None,
    stream: o.Stream = None,
    metrics_port: MetricsPort = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Translate, score and learn the stream's batches."""
    roles.train([o.run(context)], metrics_port)


@app.command(rich_help_panel=ROLE)
def record(
    context: Context,
    folder: o.Folder,
    kafka: o.Kafka = None,
    db: o.Db = None,
    stream: o.Stream = None,
    metrics_port: MetricsPort = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Write the stream's evaluations to the database."""
    roles.record([o.run(context)], metrics_port)
