"""The papers' experiments."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from consumers.errors import RunError
from keepup.cli import options as o
from keepup.experiments.printing import print_sections, print_table
lazy from keepup.experiments import baseline, cells, split
lazy from keepup.experiments.sweep import Sweep
lazy from keepup.run.settings import merged, validated

app = Typer()
PAPERS = "The papers' experiments"


@app.command("split", rich_help_panel=PAPERS)
def split_command(
    context: Context,
    files: o.Files,
    out: Annotated[Path, Option(help="A new folder for the sets.", metavar="DIR")],
    pair: o.Pair = None,
    stage: o.Stage = None,
    since: o.Since = None,
    until: o.Until = None,
    limit: o.Limit = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Split a corpus by time: the baselines' data, stages, an epilogue, and a split for tuning."""
    print_table(split.split(o.playback(context).selection, out, validated(o.given(context))))


@app.command("baseline", rich_help_panel=PAPERS)
def baseline_command(
    context: Context,
    kind: Annotated[Literal["initial", "final", "recency"], Argument()],
    split: Annotated[Path, Option(help="The folder that split wrote.", metavar="DIR")],
    out: Annotated[
        Path | None, Option(help="Not SPLIT/KIND.PAIR.pt, but this.", metavar="FILE")
    ] = None,
    pair: o.Pair = None,
    size: Annotated[str | None, Option(metavar="tiny|small|base|big")] = None,
    model: o.Model = None,
    stage: o.Stage = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Train a model from scratch or, for recency, fine-tune the initial one on all the stages."""
    settings = validated(merged(o.given(context), {"baseline": {"size": size}} if size else {}))
    if model and kind != "recency":
        raise RunError(f"--model: {kind} is trained from scratch")
    out = out or baseline.model_file(split, kind, settings)
    print_table(baseline.baseline(kind, split, out, settings))
    print(f"Use it with: --model {shlex.quote(str(out))}")


@app.command(rich_help_panel=PAPERS)
def sweep(
    context: Context,
    out: Annotated[Path, Option(help="The cells' folder, and their report's.", metavar="DIR")],
    files: o.MaybeFiles = None,
    pair: o.Pair = None,
    model: o.Model = None,
    tokenizer: o.Tokenizer = None,
    strategy: Annotated[
        str | None, Option(help="stages (default), hybrid or online.", metavar="NAME")
    ] = None,
    stage: o.Stage = None,
    test: o.Tests = None,
    part: Annotated[str, Option(help="This machine's share of the cells.", metavar="K/N")] = "1/1",
    since: o.Since = None,
    until: o.Until = None,
    limit: o.Limit = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Replay with each rate and number of epochs, or each optimiser. Without files, only report."""
    share = re.fullmatch(r"(\d+)/(\d+)", part)
    if not (share and 1 <= int(share[1]) <= int(share[2])):
        raise RunError(f"--part {part}: write it as K/N, such as 2/4 for the second of four")
    if files:
        Sweep(o.playback(context).selection, out, o.given(context)).run(*map(int, share.groups()))
    print_sections(cells.write_report(out))
    print(f"Wrote {out / 'report.html'} and {out / 'report.csv'}")
