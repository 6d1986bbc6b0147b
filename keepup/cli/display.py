"""What the terminal shows. Users' text is never read as markup."""

import logging
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from rich import box, filesize
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Table

from consumers.errors import RunError
from keepup.run.folder import Run
from streams.evaluations import Progress

logger = logging.getLogger(__name__)
MOST_TERMS = 20
LINE_EVERY = 30  # seconds between lines of progress, where there is no terminal to draw on


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


@contextmanager
def _bar(total: int, first: int) -> Iterator[Callable[[float, str], None]]:
    """Gives a function to call with the sentences done, and a remark."""
    screen = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
    started = printed = time.monotonic()
    with Bar(*columns, console=screen, disable=not screen.is_terminal, refresh_per_second=2) as bar:
        task = bar.add_task("starting", total=total, completed=first)

        def show(done: float, remark: str) -> None:
            nonlocal printed
            if done <= first:
                return
            rate = (done - first) / ((now := time.monotonic()) - started)
            left = timedelta(seconds=round(max(total - done, 0) / rate))
            text = f"{rate:.1f} sentences/s, {left} left{remark}"
            bar.update(task, completed=done, description=text)
            if not screen.is_terminal and now - printed > LINE_EVERY:
                printed = now
                logger.info("%d/%d, %s", done, total, text)

        yield show


@contextmanager
def counting_bar(total: int) -> Iterator[Callable[[float], None]]:
    with _bar(total, 0) as show:
        yield lambda done: show(done, "")


@contextmanager
def progress_bar(total: int, start: Progress) -> Iterator[Callable[[Progress, float], None]]:
    """Gives a function to call with the totals, and the sentences' worth done beyond them."""
    with _bar(total, start.learned) as show:
        yield lambda progress, in_hand: show(
            progress.learned + in_hand, f", gain {progress.scores.gain or 0:+.2f} BLEU"
        )


def print_status(run: Run, status: dict[str, Any]) -> None:
    out = console()
    out.print(
        f"{run.folder}: {status['learned']:,} of {status['segments']:,} segments learned, "
        f"strategy {status['strategy']}, version {status['version']}, "
        f"{filesize.decimal(status['disk_bytes'])} on disk",
        soft_wrap=True,
    )
    rows = {"stream": status["scores"], "new sentences": status["new_scores"]}
    rows |= {f"test {name}": report for name, report in status["tests"].items()}
    table = Table("", "lines", "BLEU", "frozen", "gain", "chrF", "frozen", "TER", "frozen")
    table.box, table.padding = box.SIMPLE_HEAD, (0, 0, 0, 1)
    for column in table.columns[1:]:
        column.justify = "right"
    for name, row in rows.items():
        if row["segments"]:
            scores = (row[f"{of}{m}"] for m in ("bleu", "chrf", "ter") for of in ("", "baseline_"))
            cells = ["–" if score is None else f"{score:.2f}" for score in scores]
            gain = "–" if row["gain"] is None else f"{row['gain']:+.2f}"
            table.add_row(name, f"{row['segments']:,}", *cells[:2], gain, *cells[2:])
    if table.rows:
        out.print(table)
    if any(row["segments"] and row["bleu"] is None for row in rows.values()):
        out.print("BLEU needs an output of four words or more; go by chrF")
    if status["terms"]:
        out.print(_terms_table(status["terms"]))
    elif (second := status["second_uses"])["words"]:
        ours, frozen = (second[key] / second["words"] for key in ("in_output", "in_baseline"))
        out.print(f"A new word is right at its second use: {ours:.0%}; frozen {frozen:.0%}")
    notes = {
        "imported": "imported pairs are in the memory",
        "duplicates": "came again with the same id and text, and counted once",
        "revisions": "revised an earlier segment with the same id",
        "too_long": "were scored but too long to train on (max_length)",
        "skipped_steps": "updates were skipped: their loss was not finite",
        "refusals": "of the stages' models were refused; `keepup history` says why",
        "doubted": "were scored, but set aside as plainly wrong",
        "set_aside": "were set aside",
    }
    for key, note in notes.items():
        if status[key]:
            out.print(f"{status[key]:,} {note}")
    if status["set_aside"] or status["doubted"]:
        with suppress(RunError):  # the count stands without the database
            for row in run.results.last_set_aside(5):
                line = f"  position {row['position']}: {row['reason']}: {row['excerpt'][:100]!r}"
                out.print(line, soft_wrap=True)


def _terms_table(terms: list[dict[str, Any]]) -> Table:
    names = ("term", "wanted", "uses", "in refs", "frozen", "adapted", "right after")
    table = Table(*names, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for column in table.columns[2:]:
        column.justify = "right"
    for row in terms[:MOST_TERMS]:
        shares = (f"{row[key]:.0f}%" for key in ("consistency", "baseline_accuracy", "accuracy"))
        after = "never" if row["exposures"] is None else str(row["exposures"])
        table.add_row(row["term"], row["wanted"], str(row["occurrences"]), *shares, after)
    return table


def print_history(run: Run, rows: list[dict[str, Any]]) -> None:
    out = console()
    for row in rows:
        what = f"stage {row['stage']}  version {row['version']}  {row['kind'].replace('_', ' ')}"
        by = f" (by {row['by']})" if row["by"] else ""
        out.print(f"{row['time']:%Y-%m-%d %H:%M}  {what}: {row['reason']}{by}", soft_wrap=True)
    out.print(f"Kept versions: {', '.join(map(str, run.checkpoints.versions()))}")


def print_next_steps(run: Run) -> None:
    folder = shlex.quote(str(run.folder))
    print(f"Next, translate with it: keepup translate --run {folder} < sentences.txt")
    print(f"see how it went:         keepup dashboard --run {folder}")
    print(f"or see each output:      keepup export --run {folder} --outputs outputs.jsonl")
