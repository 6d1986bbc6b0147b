"""The command line."""

from typing import Annotated

from typer import Exit, Option, Typer

from keepup import process
from keepup.commands import experiments, files, learning, roles, serving, watching

app = Typer(
    help="Keep a translation model current with a stream of finished translations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (learning, serving, watching, files, experiments, roles):
    app.add_typer(group.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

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
