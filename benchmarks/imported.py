"""What an imported memory gains on a test set, and what it costs.

    python benchmarks/imported.py 1997-* 1998-* 1999-0[2-5]* --test 1999-06.tsv.gz --every 20
    python benchmarks/imported.py emea.train.tsv.gz --test emea.test.tsv.gz [--train]

Other options, such as --set decoding.beam=4, go to the frozen model too. With --run, the import is
kept, and found there the next time.
"""

import argparse
import json
import re
import resource
import tempfile
import time
from itertools import islice
from pathlib import Path

import sacrebleu
from calls import keepup, translated

from producers.files import read_rows

PAIR = ("en", "fr")


def evenly_spaced(text):
    """Without OPUS's broken entity for a space, and its gaps inside words: l' eau, voulez -vous."""
    return re.sub(r"(?<=\w') | (?=-\w)", "", re.sub(r"\s*& ?#160;", " ", text))


def bleu(outputs, rows, chosen, tidy=str):
    said, meant = [tidy(outputs[at]) for at in chosen], [tidy(rows[at].target) for at in chosen]
    return round(sacrebleu.corpus_bleu(said, [meant], force=True).score, 2)


def main(args, more, run):
    model, started = ["--pair", "en-fr", "--model", args.model], time.monotonic()
    keepup("import", *args.files, "--run", run, *model, *["--train"] * args.train)
    result = {
        "import_seconds": round(time.monotonic() - started),
        "import_peak_mb": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10,
        "disk_mb": sum(file.stat().st_size for file in run.rglob("*")) >> 20,
    }
    if args.train:
        keepup("replay", "--run", run)
    rows = list(islice(read_rows([args.test], PAIR), 0, None, args.every))
    known = {row.source for row in read_rows(args.files, PAIR)}
    new = [at for at, row in enumerate(rows) if row.source not in known]
    result |= {"sentences": len(rows), "new_sentences": len(new)}
    for name, options in ("frozen", model), ("adapted", ["--run", run]):
        started = time.monotonic()
        outputs = translated([row.source for row in rows], *options, *more)
        result[name] = {
            "bleu": bleu(outputs, rows, range(len(rows))),
            "bleu_on_new": bleu(outputs, rows, new),
            "bleu_evenly_spaced": bleu(outputs, rows, range(len(rows)), evenly_spaced),
            "seconds_each": round((time.monotonic() - started) / len(rows), 2),
        }
    print(json.dumps(result))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--test", type=Path, required=True)
    parser.add_argument("--every", type=int, default=1, help="of the test's pairs")
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--run", type=Path)
    parser.add_argument("--model", default="google-t5/t5-small")
    args, more = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        main(args, more, args.run or Path(name) / "run")
