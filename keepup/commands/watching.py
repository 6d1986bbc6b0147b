"""Commands that show how a run is doing."""

from typer import Typer

app = Typer()
