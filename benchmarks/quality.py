"""Each strategy's gain over the frozen model, what each part of hybrid adds, and what harm costs.

    python benchmarks/quality.py 1998-02.tsv.gz --limit 6000 --news ntrex.tsv --terms terms.tsv \\
        --runs runs/quality --jobs 8

Every cell is a `keepup replay` in a folder of its own, so the command resumes, and `--only` divides
the cells among machines. Choose settings on other sittings than those you report.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mean

from gains import corrected_uses, gain

from consumers.learner.terms import Terms
from dashboards.page.found_terms import found_terms
from keepup.run.folder import Run
from keepup.run.status import status
from producers.files import read_rows
from producers.terms import read_terms
from trainer.text.sentences import sentences

CELLS = {
    "hybrid": [],
    **{
        f"stages-{rate}x{epochs}": [
            "strategy=stages",
            f"stages.learning_rate={rate}",
            f"stages.epochs={epochs}",
        ]
        for rate in ("1e-4", "3e-4")
        for epochs in (1, 2)
    },
    "hybrid-shuffled": [],
    "hybrid-swapped": [],
    "hybrid-wild-rate": ["stages.learning_rate=1.2e-2"],  # 100 times that of `stages` on t5-small
    "hybrid-without-stages": ["stages.enabled=false"],
    "hybrid-without-near-matches": ["memory.sentences=0"],
    "hybrid-without-gate": ["gate.enabled=false"],
    "hybrid-without-fallback": ["memory.strange=0"],
    "hybrid-without-focus": ["stages.focus=0"],
    "hybrid-two-epochs": ["stages.epochs=2", "stages.learning_rate=1.2e-4"],
    "stages": ["strategy=stages"],
    # Last, since they take a sentence at a time, and far longer.
    **{f"online-{r}": ["strategy=online", f"online.learning_rate={r}"] for r in ("5e-4", "2e-4")},
}
HARMS = {
    "hybrid-shuffled": lambda said, meant: (said, random.Random(0).sample(meant, len(meant))),
    "hybrid-swapped": lambda said, meant: (meant, said),
}
WRONG = "wrong-"  # starts the id of each pair that a harm adds
SHARED = ["test_every=1000000", "keep_versions=0", "dashboard.enabled=false"]
COLUMNS = ["Gain", "On new sentences", "On news", "Against `hybrid`"]
COLUMNS += ["Listed terms", "Found terms", "Set aside", "Refusals", "Seconds"]


def harmed(name, args):
    """The stream with wrong pairs half-way through its middle stage, as a file."""
    every = read_rows([args.file], args.pair, sentences)
    rows = list(islice(every, args.limit))
    # What follows the limit; failing that, old text, from which nothing is left to gain.
    material = (list(islice(every, args.wrong)) + rows)[: args.wrong]
    sides = HARMS[name]([row.source for row in material], [row.target for row in material])
    lines = [(row.id, row.source, row.target) for row in rows]
    middle = len(rows) // 2 // args.stage * args.stage + args.stage // 2
    lines[middle:middle] = [(f"{WRONG}{i}", *p) for i, p in enumerate(zip(*sides, strict=True))]
    records = (dict(zip(("id", "source", "target"), line, strict=True)) for line in lines)
    file = args.runs / f"{name}.jsonl"
    file.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return file


def replay(name, settings, args, deadline):
    """A cell that fails, or runs out of time, leaves the others to go on."""
    if time.monotonic() > deadline:
        return
    baselines = f"baseline_file={args.runs / 'baselines.sqlite'}"
    command = [sys.executable, "-m", "keepup", "replay", "--run", args.runs / name]
    command += [harmed(name, args)] if name in HARMS else [args.file]
    command += ["--limit", args.limit] if args.limit and name not in HARMS else []
    command += ["--pair", "-".join(args.pair), "--model", args.model, "--stage", args.stage]
    command += ["--test", f"news={args.news}"]
    command += [f"--set={setting}" for setting in (*SHARED, baselines, *args.set, *settings)]
    threads = max(1, len(os.sched_getaffinity(0)) // args.jobs)
    file, started, ending = args.runs / f"{name}.log", time.monotonic(), "out of time"
    with file.open("a") as log, suppress(subprocess.TimeoutExpired):
        failed = subprocess.run(
            list(map(str, command)),
            stdout=log,
            stderr=log,
            env={"OMP_NUM_THREADS": str(threads)} | dict(os.environ),
            timeout=deadline - started,
        ).returncode
        ending = f"failed:\n{file.read_text()[-1500:]}" if failed else "done"
    print(f"{name}, after {time.monotonic() - started:.0f} s: {ending}", file=sys.stderr)


def outputs(run):
    """Those of the stream's own pairs: all, and those after any wrong pairs."""
    rows, sources, last_wrong = [], set(), 0
    for row in run.results.outputs():
        if row["id"].startswith(WRONG):
            last_wrong = len(rows)
        else:
            rows.append(row | {"repeat": row["source"] in sources})
            sources.add(row["source"])
    return rows, rows[last_wrong:]


def seconds(run):
    """Translating and learning, without start-up, scoring and the frozen model's translations."""
    return sum(s["translate_seconds"] + s["train_seconds"] for s in run.results.stages())


def interval(rows):
    return "{:+.2f} ({:+.2f} to {:+.2f})".format(*gain(rows)) if rows else ""


def term_shares(rows, terms):
    if not (uses := list(corrected_uses(rows, terms))):
        return ""
    ours, frozen, references = (
        mean(getattr(use, f"in_{side}") for use in uses)
        for side in ("output", "baseline", "target")
    )
    return f"{ours:.0%} of {len(uses)} (frozen {frozen:.0%}, references {references:.0%})"


def table(runs, listed):
    """A cell that is unfinished is measured as far as it got."""
    hybrid = {row["id"]: row for row in outputs(runs["hybrid"])[0]} if "hybrid" in runs else {}
    found = Terms(found_terms(max((outputs(run)[0] for run in runs.values()), key=len)))
    yield f"| | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|"
    for name, run in runs.items():
        now, (rows, after_harm) = status(run), outputs(run)
        tested = run.results.progress()[1].tests.get("news")
        finished = tested and tested.version == now["version"] and now["learned"] == now["segments"]
        beside = [
            row | {"baseline": hybrid[row["id"]]["output"]}
            for row in after_harm
            if name != "hybrid" and row["id"] in hybrid
        ]
        news = list(run.results.test_outputs("news")) if finished else []
        cells = [
            f"`{name}`" if finished else f"`{name}`, unfinished at {len(rows)}",
            *map(interval, (rows, [row for row in rows if not row["repeat"]], news, beside)),
            *(term_shares(rows, terms) for terms in (listed, found)),
            *map(str, (now["doubted"], now["refusals"], round(seconds(run)) if finished else "")),
        ]
        yield f"| {' | '.join(cells)} |"


def main(args):
    deadline = time.monotonic() + args.seconds
    listed = Terms(read_terms(args.terms, args.pair) if args.terms else ())
    args.runs.mkdir(parents=True, exist_ok=True)
    if names := list(CELLS) if args.only is None else args.only:
        # First and alone, so that every cell finds the frozen translations, and none pays for them.
        replay("frozen", ["strategy=frozen"], args, deadline)
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda name: replay(name, CELLS[name], args, deadline), names))
    begun = [name for name in CELLS if (args.runs / name / "run.json").exists()]
    if runs := {name: Run(args.runs / name, {}) for name in begun}:
        for line in table(runs, listed):
            print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--news", type=Path, required=True, help="an out-of-domain test set")
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--terms", type=Path)
    parser.add_argument("--only", nargs="*", choices=CELLS, help="with none, it only prints")
    parser.add_argument("--jobs", type=int, default=1, help="cells at a time")
    parser.add_argument("--seconds", type=float, default=1e6, help="then it stops, and prints")
    parser.add_argument("--set", action="append", default=[], help="a setting for every cell")
    parser.add_argument("--wrong", type=int, default=500, help="pairs to shuffle or swap")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--stage", type=int, default=500)
    parser.add_argument("--pair", type=lambda pair: tuple(pair.split("-")), default="en-fr")
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
