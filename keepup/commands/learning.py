"""Commands that learn, and that use what was learned."""

import json
from pathlib import Path
from typing import Annotated

from typer import Context, Option, Typer

from consumers.errors import RunError
from keepup import options as o

app = Typer()


@app.command()
def demo(
    context: Context,
    folder: o.Folder = Path("runs/demo"),
    model: o.Model = None,
    assignments: o.Set = None,
) -> None:
    """Watch t5-small learn a few made-up sittings."""
    from keepup import demo

    demo.show(folder, o.given(context))


@app.command()
def replay(
    context: Context,
    folder: o.Folder,
    files: o.MaybeFiles = None,
    pair: o.Pair = None,
    model: o.Model = None,
    tokenizer: o.Tokenizer = None,
    strategy: o.Strategy = None,
    stage: o.Stage = None,
    test: o.Tests = None,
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
    """Translate, score and then learn each pair of some files. Run it again to resume."""
    from keepup import display, replay, status

    run = o.run(context, must_exist=not files)
    replay.replay(run, o.playback(context) if files else None)
    display.print_status(run, status.status(run))
    display.print_next_steps(run)


@app.command()
def translate(
    context: Context,
    folder: o.MaybeFolder = None,
    version: o.Version = None,
    model: o.Model = None,
    pair: o.Pair = None,
    tokenizer: o.Tokenizer = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Translate lines from standard input, with a run's model or with --model."""
    if (folder and model) or (version is not None and not folder):
        raise RunError("give --run, perhaps with --version, or else --model and --pair")
    from keepup import lines, models
    from keepup.settings import validated

    if folder:
        run = o.run(context, must_exist=True)
        settings, translator = run.settings, models.run_model(run, version)
        if settings.languages != translator.origin.pair:
            raise RunError(f"{folder} translates {'-'.join(translator.origin.pair)}, not {pair}")
    else:
        settings = validated(o.given(context))
        translator = models.named_model(settings)
    lines.translate(models.placed(translator, settings), settings.decoding)


@app.command()
def status(
    context: Context,
    folder: o.Folder,
    as_json: Annotated[bool, Option("--json", help="For programs.")] = False,
    kafka: o.Kafka = None,
    db: o.Db = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Show how far a run has come, and what it has gained."""
    from keepup import display, status

    run = o.run(context, must_exist=True)
    if as_json:
        print(json.dumps(status.status(run), indent=1))
    else:
        display.print_status(run, status.status(run))
