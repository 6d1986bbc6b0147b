"""keepup beside its peers: a stage, one update, one sentence, and a test set after a stage.

    python benchmarks/speed.py HANSARD.tsv.gz
    python benchmarks/speed.py HANSARD.tsv.gz --papers

All get the same weights, sentences, threads, batch size and optimiser, and no dropout. They run in
turn, each in a process of its own; start-up is charged to none. A GPU is used if there is one.
--papers is meant for one: a stage on Transformer-big, and single sentences on Transformer-base.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import sacrebleu
import torch
from systems import BATCH_TOKENS, PAIR, SYSTEMS

from producers.files import read_rows
from trainer import formats
from trainer.engine.architecture import Architecture
from trainer.engine.transformer import Transformer

SIZES = {"base": (512, 8, 2048), "big": (1024, 16, 4096)}  # width, heads, inner width
PAPERS = (
    "--random big --work stage --size 3000 --epochs 8 --batch 8192 --peer-batch 65536",
    "--random base --work sentences --sentences 50",
)


def work(system, args):
    """Seconds for each kind of work, and BLEU before and after the stage."""
    rows = islice(read_rows([args.file], PAIR), args.skip, args.skip + 2 * args.size)
    pairs = [(row.source, row.target) for row in rows]
    stage, test = pairs[: args.size], pairs[args.size :]
    singles = test[:: max(1, len(test) // args.sentences)]
    seconds, scores = {}, []

    def translate(pairs):
        taken = system.translate([source for source, _ in pairs], False)
        scores.append(sacrebleu.corpus_bleu(system.outputs, [[t for _, t in pairs]]).score)
        return taken

    if "stage" in args.work:
        steps = translate(stage), system.train(stage), system.prepare()
        print("translating, training, preparing:", *(f"{step:.3g}" for step in steps))
        seconds["Stage"] = sum(steps)
        seconds["Test set after a stage"] = steps[-1] + translate(test)
    if "sentences" in args.work:
        sentence = system.translate([source for source, _ in singles], True) / len(singles)
        update = system.update(singles) / len(singles)
        seconds |= {"One sentence": sentence, "One update": update, "Both": sentence + update}
    return seconds, scores


def base_model(args):
    """With --random, the papers' Transformer, with this model's vocabulary and so real lengths."""
    model = formats.load(args.model, PAIR)
    if args.random:
        width, heads, inner = SIZES[args.random]
        arch = Architecture(
            width, heads, width // heads, inner, 6, 6, feed_forward_bias=True, output_bias=True,
            scale_embeddings=True, share_embeddings=True, tie_output=True, positions="absolute",
            max_distance=5000,
        )  # fmt: skip
        words = len(model.source.pieces)
        weights = Transformer(arch, {}).state_dict()
        weights |= {"tables.source": torch.empty(words, width), "output_bias": torch.empty(words)}
        torch.manual_seed(0)
        for name, weight in weights.items():
            weight.normal_(std=width**-0.5) if weight.ndim == 2 else weight.fill_(
                "bias" not in name
            )
        weights["output_bias"][model.rules.end] = -100  # see LENGTH_RATIO
        model.network = Transformer(arch, weights)
    return model


def compare(args, argv):
    names = ["keepup", "OpenNMT-py"] if args.random else SYSTEMS
    results = {name: [] for name in args.only or names}
    with tempfile.TemporaryDirectory() as folder:
        formats.opennmt.save(base_model(args), Path(folder, "base.pt"))
        for seed in range(args.repeats):  # of the batches' order, which moves BLEU by itself
            for name, runs in results.items():
                command = [sys.executable, __file__, *argv, "--system", name, "--folder", folder]
                command += ["--seed", str(seed)]
                env = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
                done = subprocess.run(command, env=env, capture_output=True, text=True)
                if done.returncode:
                    sys.exit(done.stderr)
                runs.append(json.loads(Path(folder, "result.json").read_text()))
                print(name, *runs[-1], *done.stdout.splitlines()[-1:], file=sys.stderr, flush=True)
    ours = next(iter(results.values()))
    print("| |", " | ".join(results), "|\n|---|" + "---|" * len(results))
    for kind in ours[0][0]:
        cells = []
        for runs in results.values():
            ratios = [run[0][kind] / own[0][kind] for run, own in zip(runs, ours, strict=True)]
            cells.append(f"{statistics.median(run[0][kind] for run in runs):.3g} s")
            if runs is not ours:
                spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
                cells[-1] += f", {statistics.median(ratios):.2f}×" + f" ({spread})" * (
                    len(runs) > 1
                )
        print(f"| {kind} |", " | ".join(cells), "|")
    if "stage" in args.work and not args.random:
        for at, name in enumerate(("the stage", "the test set")):
            scores = (", ".join(f"{run[1][at]:.2f}" for run in runs) for runs in results.values())
            print(f"| BLEU on {name} |", " | ".join(scores), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--random", choices=SIZES, help="random weights of a Transformer this size")
    parser.add_argument("--papers", action="store_true")
    parser.add_argument("--work", nargs="+", default=["stage", "sentences"])
    parser.add_argument("--sentences", type=int, default=20, help="that are taken one by one")
    parser.add_argument("--skip", type=int, default=1000, help="rows before the stage")
    parser.add_argument("--size", type=int, default=500)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch", type=int, default=BATCH_TOKENS, help="tokens, in training")
    parser.add_argument(
        "--peer-batch", type=int, default=4096, help="tokens, in OpenNMT-py's search"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=SYSTEMS)
    parser.add_argument("--system", choices=SYSTEMS, help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.system:
        result = work(SYSTEMS[args.system](args.folder, args), args)
        (args.folder / "result.json").write_text(json.dumps(result))
    else:
        for more in PAPERS if args.papers else [""]:
            argv = [*sys.argv[1:], *more.split()]
            compare(parser.parse_args(argv), argv)
