"""The command line.

The commands' imports are lazy, so that --help and status are quick, and no refusal waits for torch.
`options` reads the shared options from the context, which is why they look unused in the commands.
"""

from typing import Annotated
lazy from importlib.metadata import version

from typer import Exit, Option, Typer

from keepup.cli import dashboards, experiments, files, keys, learning, roles, server, upkeep
from keepup.run import process

app = Typer(
    help="Keep a translation model current with a stream of finished translations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (learning, server, upkeep, dashboards, files, experiments, roles):
    app.add_typer(group.app)
app.add_typer(keys.app, name="key")


def _print_version(wanted: bool) -> None:
    if wanted:
        print("keepup", version("keepup"))
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", help="Show the release, and exit.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    with process.guarded():
        app(arguments, prog_name="keepup")
