"""Commands that show how a run is doing."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from consumers.errors import RunError
from keepup.cli import options as o
lazy from dashboards.grafana import install
lazy from keepup.experiments import comparison, printing
lazy from keepup.server.dashboard import ports, report

app = Typer()


@app.command()
def dashboard(
    context: Context,
    folders: Annotated[
        list[Path], Option("--run", help="The run folder; several are compared.", metavar="DIR")
    ],
    port: Annotated[
        int | None, Option(help="Not dashboard.port, but this.", metavar="N", min=0, max=65535)
    ] = None,
    db: o.Db = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Show a run's quality in the browser, live."""
    ports.dashboard(o.runs(context), port)


@app.command("report")
def report_command(
    context: Context,
    folders: Annotated[list[Path] | None, Argument(help="Run folders.", metavar="DIR")] = None,
    more: Annotated[
        list[Path] | None, Option("--run", help="The same, as an option.", metavar="DIR")
    ] = None,
    out: Annotated[Path, Option(help="The page; its numbers go beside it.", metavar="FILE")] = Path(
        "report.html"
    ),
    paper: Annotated[
        bool, Option("--paper", help="Add the figures of Knowles et al., and print them.")
    ] = False,
    baseline: Annotated[
        list[str] | None,
        Option(help="For --paper: a model to compare with, such as final.", metavar="NAME=MODEL"),
    ] = None,
    comet: Annotated[
        Path | None, Option(help="For --paper: a table of test, system, score.", metavar="FILE")
    ] = None,
    db: o.Db = None,
    config: o.Config = None,
    assignments: o.Set = None,
) -> None:
    """Write some runs' dashboards as one HTML file, and their numbers as CSV."""
    if not (folders or more):
        raise RunError("name a run folder: keepup report --run DIR")
    runs, baselines = o.runs(context), o.named("--baseline", baseline)
    if comet and len(runs) > 1:
        raise RunError("--comet names the versions of one run; report on that one alone")
    results = report.of_runs(runs)
    if paper or baselines or comet:
        for run, page in zip(runs, results["runs"], strict=True):
            page["sections"].insert(1, section := comparison.section(run, baselines, comet))
            print(f"{run.folder}\n")
            printing.print_sections([section])
    print(f"Wrote {out} and {report.write(results, out)}")


@app.command()
def grafana(
    url: Annotated[str, Option("--url", help="Grafana's address.", metavar="URL")],
    datasource: Annotated[
        str | None,
        Option(
            help="PostgreSQL as Grafana reaches it, with a role that only reads.", metavar="URL"
        ),
    ] = None,
) -> None:
    """Install the dashboards and alerts in a Grafana. Set GRAFANA_TOKEN first."""
    print(*install.install(url, datasource), sep="\n")
