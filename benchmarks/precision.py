"""What the default precision's shortcuts cost in BLEU, against fp32.

python benchmarks/precision.py HANSARD.tsv.gz
"""

import argparse
from itertools import islice
from pathlib import Path

import sacrebleu

from producers.files import read_rows
from trainer import formats

PAIR = ("en", "fr")


def main(args):
    rows = list(islice(read_rows([args.file], PAIR), args.size))
    exact = None
    for precision in ("fp32", "auto"):
        model = formats.load(args.model, PAIR).place(precision=precision)
        outputs = model.translate([row.source for row in rows])
        exact = exact or outputs
        bleu = sacrebleu.corpus_bleu(outputs, [[row.target for row in rows]]).score
        same = sum(map(str.__eq__, outputs, exact, strict=True)) / len(rows)
        print(f"{precision}: {bleu:.2f} BLEU; {same:.1%} of the outputs equal fp32's", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--size", type=int, default=4000)
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
