"""What the default precision's shortcuts cost in BLEU, against fp32.

python benchmarks/precision.py HANSARD.tsv.gz
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import sacrebleu

from producers.files import read_rows
from trainer import formats

PAIR = ("en", "fr")


def main(args):
    rows = list(islice(read_rows([args.file], PAIR), args.size))
    outputs = []
    for precision in ("fp32", "auto"):
        translator = formats.load(args.model, PAIR).place(precision=precision)
        started = time.perf_counter()
        outputs.append(translator.translate([row.source for row in rows]))
        seconds = time.perf_counter() - started
        bleu = sacrebleu.corpus_bleu(outputs[-1], [[row.target for row in rows]]).score
        print(f"{precision}: {bleu:.2f} BLEU in {seconds:.0f} s", flush=True)
    print(f"{sum(map(str.__eq__, *outputs)) / len(rows):.0%} of the outputs are the same")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--size", type=int, default=4000)
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
