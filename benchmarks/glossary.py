"""How often a glossary's terms come out right, and what that does to BLEU.

    python benchmarks/glossary.py 1999-03.tsv.gz TERMS.tsv [--run RUN]

It takes the first distinct sentences whose source has a term, a few for each term. A use counts
where the reference has the listed translation. Uses are found as `--terms` finds them, and not by
the glossary's own code.
"""

import argparse
from collections import Counter
from pathlib import Path

import sacrebleu
from calls import translated

from consumers.learner.terms import Terms
from producers.files import read_rows
from producers.terms import read_terms
from streams.evaluations import Scored

PAIR = ("en", "fr")
MOST_USES = 10  # of one term


def uses(terms, row, output=""):
    texts = {"source": row.source, "target": row.target, "output": output, "baseline": ""}
    scored = Scored.model_construct(**texts, position=0, stage=0, time=row.time, repeat=False)
    return list(terms.uses(scored))


def main(args):
    terms, rows, seen = Terms(read_terms(args.terms, PAIR)), {}, Counter()
    for row in read_rows([args.file], PAIR):
        found = [use.term for use in uses(terms, row)]
        if row.source not in rows and any(seen[term] < MOST_USES for term in found):
            rows[row.source] = row
            seen.update(found)
        if len(rows) == args.limit:
            break
    system = ["--run", args.run] if args.run else ["--pair", "en-fr", "--model", args.model]
    for name, more in ("without", []), ("with", ["--glossary", args.terms]):
        outputs = translated(rows, *system, *more)
        both = zip(rows.values(), outputs, strict=True)
        right = [u.in_output for row, said in both for u in uses(terms, row, said) if u.in_target]
        bleu = sacrebleu.corpus_bleu(outputs, [[row.target for row in rows.values()]]).score
        share = f"{sum(right)} of {len(right)} uses ({sum(right) / len(right):.1%})"
        print(f"{name} the glossary: {share}; BLEU {bleu:.2f} on {len(rows)} sentences")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("terms", type=Path)
    parser.add_argument("--run", type=Path, help="in place of the model alone")
    parser.add_argument("--limit", type=int, default=400, help="sentences")
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
