"""Each strategy's gain over the frozen model, test-then-train, and what each part of hybrid adds.

    python benchmarks/quality.py 1998-02.tsv.gz --limit 6000 --news ntrex.tsv --terms terms.tsv \\
        --runs runs/quality

Every cell is a `keepup replay` in a folder of its own, so the command resumes, and `--only` divides
the cells among machines. Choose settings on other sittings than those you report.
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from sacrebleu.metrics import BLEU

from consumers.terms import Terms
from keepup.run import Run
from keepup.status import status
from producers.terms import read_terms
from streams.evaluations import Scored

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
    "stages": ["strategy=stages"],
    **{f"online-{r}": ["strategy=online", f"online.learning_rate={r}"] for r in ("2e-4", "5e-4")},
    "hybrid-without-stages": ["stages.enabled=false"],
    "hybrid-without-near-matches": ["memory.sentences=0"],
    "hybrid-without-gate": ["gate.enabled=false"],
    "hybrid-without-fallback": ["memory.strange=0"],
}
BLOCK, DRAWS = 50, 1000  # neighbouring sentences share a topic, so they are drawn together
METRIC = BLEU(force=True)


def replay(name, args):
    settings = [*CELLS[name], f"baseline_file={args.runs / 'baselines.sqlite'}"]
    settings += ["test_every=1000000", "dashboard.enabled=false"]
    command = [sys.executable, "-m", "keepup", "replay", args.file, "--run", args.runs / name]
    command += ["--pair", args.pair, "--model", args.model, "--stage", args.stage]
    command += ["--test", f"news={args.news}", *(f"--set={setting}" for setting in settings)]
    command += ["--limit", args.limit] if args.limit else []
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)


def gain(rows):
    """With its 95% interval, by a paired bootstrap."""
    references = [[row["target"] for row in rows]]
    sides = [[row[key] for row in rows] for key in ("output", "baseline")]
    counts = np.array([METRIC._extract_corpus_statistics(side, references) for side in sides])
    blocks = np.add.reduceat(counts, range(0, len(rows), BLOCK), axis=1)  # [2, blocks, 10]

    def difference(picks):
        ours, frozen = (METRIC._compute_score_from_stats(list(s)) for s in blocks[:, picks].sum(1))
        return ours.score - frozen.score

    count = blocks.shape[1]
    draws = np.random.default_rng(0).integers(count, size=(DRAWS, count))
    low, high = np.percentile([difference(picks) for picks in draws], [2.5, 97.5])
    return f"{difference(np.arange(count)):+.2f} ({low:+.2f} to {high:+.2f})"


def corrected_terms(rows, terms):
    """In new sentences, once the references have put the frozen model right twice."""
    corrections, uses = Counter(), []
    for position, row in enumerate(rows):
        event = Scored.model_construct(**row, position=position, stage=0)
        for use in terms.uses(event):
            if corrections[use.term] >= 2 and not use.repeat:
                uses.append((use.in_output, use.in_baseline, use.in_target))
            corrections[use.term] += use.in_target and not use.in_baseline
    if not uses:
        return ""
    ours, frozen, references = np.mean(uses, 0)
    return f"{ours:.0%} of {len(uses)} (frozen {frozen:.0%}, references {references:.0%})"


def report(name, run, terms):
    now = status(run)
    if now["learned"] < now["segments"] or not now["tests"].get("news", {}).get("version"):
        return f"| `{name}` | unfinished |"
    rows, sources = list(run.results.outputs()), set()
    for row in rows:
        row["repeat"] = row["source"] in sources
        sources.add(row["source"])
    sets = rows, [row for row in rows if not row["repeat"]], list(run.results.test_outputs("news"))
    return f"| `{name}` | {' | '.join(map(gain, sets))} | {corrected_terms(rows, terms)} |"


def main(args):
    args.runs.mkdir(parents=True, exist_ok=True)
    for name in CELLS if args.only is None else args.only:
        replay(name, args)
    terms = Terms(read_terms(args.terms, tuple(args.pair.split("-"))) if args.terms else ())
    print("| | Gain | On new sentences | On news | Terms corrected twice |\n|---|---|---|---|---|")
    for name in CELLS:
        if (args.runs / name / "run.json").exists():
            print(report(name, Run(args.runs / name, {}), terms))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--news", type=Path, required=True, help="an out-of-domain test set")
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("--terms", type=Path)
    parser.add_argument("--only", nargs="*", choices=CELLS, help="with none, it only prints")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--stage", type=int, default=500)
    parser.add_argument("--pair", default="en-fr")
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
