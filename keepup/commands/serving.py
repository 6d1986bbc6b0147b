"""The command that takes live edits."""

from typer import Typer

app = Typer()
