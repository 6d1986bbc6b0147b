"""The command that takes live edits, and a desk's way to it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from consumers.errors import RunError
from keepup.cli import options as o
lazy from keepup import relay
lazy from keepup.run.roles import Sources
lazy from keepup.server.startup import serve

app = Typer()
PORT = 8500  # where OPUS-CAT's plug-ins look


@app.command("serve")
def serve_command(
    context: Context,
    folders: o.Folders,
    pair: o.Pair = None,
    model: o.Model = None,
    tokenizer: o.Tokenizer = None,
    strategy: o.Strategy = None,
    stage: o.Stage = None,
    test: o.Tests = None,
    glossary: Annotated[
        list[str] | None, Option(help="Terms to obey: a table, or TBX.", metavar="[STREAM=]FILE")
    ] = None,
    host: Annotated[
        str | None, Option(help="Any but loopback needs keys or a token.", metavar="ADDRESS")
    ] = None,
    port: Annotated[int, Option(help="0 is any free one.", metavar="N", min=0, max=65535)] = PORT,
    watch: Annotated[
        list[str] | None,
        Option(help="Learn from the CAT files saved here.", metavar="[STREAM=]DIR"),
    ] = None,
    consult: Annotated[
        list[str] | None, Option(help="One stream uses another's memory.", metavar="STREAM=OTHER")
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="A certificate, in PEM.", metavar="FILE")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.", metavar="FILE")] = None,
    kafka: o.Kafka = None,
    db: o.Db = None,
    stream: o.Stream = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Translate over HTTP, and learn from the corrections that come back."""
    runs = o.runs(context, must_exist=False)
    names = [run.stream for run in runs]
    # Not among the settings that the run remembers: opening it to others is said each time.
    said = {"host": host, "cert_file": tls_cert, "key_file": tls_key}
    web = runs[0].settings.web.model_copy(update={k: v for k, v in said.items() if v})
    watched = [(name, Path(place)) for name, place in _by_stream("--watch", watch, names)]
    files = [(name, Path(place)) for name, place in _by_stream("--glossary", glossary, names)]
    if len(dict(files)) < len(files):
        raise RunError("--glossary: a stream follows one file")
    serve(runs, web, port, Sources(watched, _by_stream("--consult", consult, names)), files)


@app.command("relay")
def relay_command(
    server: Annotated[str, Argument(help="Its address.", metavar="https://HOST:8500")],
    port: Annotated[int, Option(metavar="N", min=0, max=65535)] = PORT,
    ca_file: Annotated[Path | None, Option(help="A certificate to trust.", metavar="FILE")] = None,
) -> None:
    """Pass this desk's requests on with its key, for tools that can't send one."""
    relay.run(server, port, str(ca_file) if ca_file else None)


def _by_stream(option: str, values: list[str] | None, names: list[str]) -> list[tuple[str, str]]:
    named = []
    for value in values or []:
        name, _, rest = value.partition("=")
        if not (name in names and rest) and len(names) > 1:
            raise RunError(f"{option} {value}: begin it with a stream's name, as in {names[0]}=")
        named.append((name, rest) if name in names and rest else (names[0], value))
    return named
