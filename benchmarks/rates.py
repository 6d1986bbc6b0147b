"""Gain over the frozen model for some training settings, test-then-train, in a plain loop.

    python benchmarks/rates.py HANSARD.tsv.gz --news NTREX.tsv stages:learning_rate=1e-4,epochs=2

Choose settings with this on other sittings than those you report.
"""

import argparse
from itertools import islice
from pathlib import Path

import sacrebleu

from producers.files import read_rows
from trainer import formats
from trainer.learning import Learner
from trainer.settings import Online, Stages

PAIR = ("en", "fr")


def bleu(outputs, rows):
    return sacrebleu.corpus_bleu(outputs, [[row.target for row in rows]]).score


def translate(translator, rows):
    return translator.translate([row.source for row in rows])


def main(args):
    rows = list(islice(read_rows([args.file], PAIR), args.size))
    news = list(islice(read_rows([args.news], PAIR), args.news_size))
    base = formats.load(args.model, PAIR).place()
    frozen, frozen_news = bleu(translate(base, rows), rows), bleu(translate(base, news), news)
    print(f"frozen {frozen:.2f}, news {frozen_news:.2f}", flush=True)
    for cell in args.cells:
        strategy, _, given = cell.partition(":")
        values = dict(item.split("=") for item in given.split(",") if item)
        translator = formats.load(args.model, PAIR).place()
        learner, outputs = Learner(translator), []
        size = args.stage if strategy == "stages" else 1
        for start in range(0, len(rows), size):
            outputs += translate(translator, rows[start : start + size])
            pairs = [(row.source, row.target) for row in rows[start : start + size]]
            if strategy == "stages":
                learner.learn_stage(pairs, Stages(**values), start)
            else:
                learner.learn_sentence(pairs[0], Online(**values), start)
        kept = bleu(translate(translator, news), news) - frozen_news
        print(f"{cell}: gain {bleu(outputs, rows) - frozen:+.2f}, news {kept:+.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("cells", nargs="+", help="stages:KEY=VALUE,... or online:KEY=VALUE,...")
    parser.add_argument("--news", type=Path, required=True, help="an out-of-domain test set")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--size", type=int, default=3000)
    parser.add_argument("--news-size", type=int, default=300)
    parser.add_argument("--stage", type=int, default=500)
    main(parser.parse_args())
