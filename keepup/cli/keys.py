"""Commands that say who may use a server."""

import sys
from typing import Annotated

from typer import Argument, Context, Option, Typer

from keepup.cli import options as o
lazy from keepup.run import access_keys

app = Typer(help="Add, list and revoke the keys that open streams.", no_args_is_help=True)
Name = Annotated[str, Argument(help="Its holder, who is the author of the edits sent with it.")]


@app.command()
def add(
    context: Context,
    name: Name,
    folders: o.Folders,
    role: Annotated[str, Option(help="reader, translator or admin.")] = "translator",
) -> None:
    """Make a key for some streams, and print it."""
    print(access_keys.add(o.runs(context), name, role))
    print("keepup: only its hash is kept, so it can't be shown again", file=sys.stderr)


@app.command("list")
def list_(context: Context, folders: o.Folders) -> None:
    """Show each key's name, role, date and streams."""
    for key in access_keys.listed(o.runs(context)):
        print(key["name"], key["role"], key["made"], ",".join(key["streams"]), sep="\t")


@app.command()
def revoke(context: Context, name: Name, folders: o.Folders) -> None:
    """Close some streams to a key. A running server follows at once."""
    access_keys.revoke(o.runs(context), name)
