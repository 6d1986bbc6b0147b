"""Options that several commands take."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from consumers.errors import RunError
lazy from keepup.run import settings
lazy from keepup.run.folder import Run
lazy from keepup.run.inputs import Playback
lazy from producers.replay import Selection
lazy from producers.times import parse_day


def _text(help: str, metavar: str, *names: str) -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=False)


_FILES = Argument(help="TSV, CSV, JSON Lines, TMX, XLIFF, Hansard XML, or aligned text files.")
Files = Annotated[list[Path], _FILES]
MaybeFiles = Annotated[list[Path] | None, _FILES]
Folder = Annotated[Path, _text("The run folder.", "DIR", "--run")]
Folders = Annotated[list[Path], _text("A run folder; repeatable.", "DIR", "--run")]
MaybeFolder = Annotated[Path | None, _text("The run folder.", "DIR", "--run")]
Pair = Annotated[str | None, _text("Source and target language.", "en-fr")]
Model = Annotated[str | None, _text("A checkpoint, folder or hub name.", "MODEL", "--model")]
Tokenizer = Annotated[
    list[str] | None, _text("For a checkpoint that names none; twice for two sides.", "FILE")
]
Strategy = Annotated[
    str | None, _text("hybrid (default), frozen, stages, online or batch.", "NAME")
]
Stage = Annotated[str | None, _text("Sentences in a stage (default 3000), or day.", "N|day")]
Tests = Annotated[list[str] | None, _text("A held-out test set; repeatable.", "NAME=FILE")]
Terms = Annotated[str | None, _text("Terms to follow: a table, or TBX.", "FILE")]
Glossary = Annotated[Path | None, _text("Terms to obey: a table, or TBX.", "FILE")]
Speed = Annotated[str, Option(help="Times real time; 3600 is an hour a second.", metavar="max|N")]
Since = Annotated[str | None, _text("The first sitting day.", "DATE", "--from")]
Until = Annotated[str | None, _text("The last sitting day.", "DATE")]
Limit = Annotated[int | None, Option(help="At most this many pairs.", metavar="N", min=1)]
Version = Annotated[int | None, _text("Not the latest version, but this; 0 is the base.", "V")]
Kafka = Annotated[str | None, _text("Use Kafka, not the embedded log.", "HOST:PORT")]
Db = Annotated[str | None, _text("Use PostgreSQL, not SQLite.", "URL")]
Stream = Annotated[str | None, _text("The stream's name (default: the folder's).", "NAME")]
Config = Annotated[Path | None, _text("Settings in TOML.", "FILE")]
Set = Annotated[list[str] | None, _text("Any setting; repeatable.", "SECTION.KEY=VALUE", "--set")]


def given(context: Context) -> dict[str, Any]:
    """The settings among a command's options, merged with the other places that give them."""
    params = context.params
    names = ("pair", "model", "strategy", "stage", "terms", "kafka", "db", "stream")
    tests = named("--test", params.get("test"))
    values = {name: params.get(name) for name in names} | {"tests": tests}
    if params.get("tokenizer"):
        values["loading"] = {"tokenizer": list(params["tokenizer"])}
    config = params.get("config")
    return settings.given(config and Path(config), params.get("assignments") or [], values)


def run(context: Context, *, must_exist: bool = False) -> Run:
    return Run(Path(context.params["folder"]), given(context), must_exist=must_exist)


def runs(context: Context, *, must_exist: bool = True) -> list[Run]:
    folders = [
        Path(each) for name in ("folders", "more") for each in context.params.get(name) or ()
    ]
    distinct = {folder.resolve(): folder for folder in folders}.values()
    return [Run(folder, given(context), must_exist=must_exist) for folder in distinct]


def playback(context: Context) -> Playback:
    params = context.params
    since, until = (params[name] and parse_day(params[name]) for name in ("since", "until"))
    selection = Selection([Path(file) for file in params["files"]], since, until, params["limit"])
    return Playback(selection, _speed(params.get("speed", "max")))


def named(option: str, values: Sequence[str] | None) -> dict[str, str]:
    files: dict[str, str] = {}
    for value in values or []:
        name, _, file = value.partition("=")
        if not file or name in files:
            raise RunError(f"{option} {value}: write it as NAME=FILE, with each name once")
        files[name] = file
    return files


def _speed(text: str) -> float | None:
    try:
        speed = math.inf if text.lower() == "max" else float(text)
    except ValueError:
        speed = 0
    if not speed > 0:
        raise RunError(f"--speed {text}: write max, or a number above 0")
    return None if speed == math.inf else speed
