"""Trains the weights that every run's mixer starts from, trainer/memory/mixer.safetensors.

python benchmarks/prior.py 1997-11.tsv.gz
"""

import argparse
import random
from itertools import islice
from pathlib import Path

import safetensors.torch
import torch

from producers.files import read_rows
from trainer import formats
from trainer.memory import traces
from trainer.memory.mixer import PRIOR, Mixer
from trainer.memory.neighbours import Evidence, Neighbours
from trainer.memory.recall import recall
from trainer.memory.store import Entry, Store
from trainer.reading import read
from trainer.settings import Memory
from trainer.standing import Standing

PAIR = ("en", "fr")
STEPS, BATCH, RATE = 4000, 256, 6e-3


@torch.no_grad()
def examples(translator, pairs):
    store, chooser = Store(), random.Random(0)
    readings = (r for i in range(0, len(pairs), 100) for r in read(translator, pairs[i : i + 100]))
    for ordinal, ((source, target), reading) in enumerate(zip(pairs, readings, strict=True)):
        past = Standing(count=ordinal).past(store)
        # Every memory begins empty, so each sentence is also seen with only the last few.
        young = past.between(ordinal - int(300 ** chooser.random()), ordinal)
        for seen in (past, young) if reading else ():
            if not seen.repeat(source) and (matches := recall(source, seen, Memory()).matches):
                evidence, labels = Neighbours(translator, [source], [matches], {}).along(
                    0, target, reading.view
                )
                yield *evidence, labels
        store.add(Entry(ordinal, str(ordinal), source, target), searchable=True)
        store.add_trace(ordinal, traces.pack(reading))


def main(args):
    pairs = [(row.source, row.target) for row in islice(read_rows([args.file], PAIR), args.size)]
    translator = formats.load(args.model, PAIR).place("cpu")
    *evidence, labels = map(torch.cat, zip(*examples(translator, pairs), strict=True))
    torch.manual_seed(0)
    mixer = Mixer()
    optimizer = torch.optim.Adam(mixer.parameters())
    for step in range(STEPS):
        optimizer.param_groups[0]["lr"] = RATE * min(1, 1.5 * (1 - step / STEPS))
        rows = torch.randint(len(labels), (BATCH,))
        optimizer.zero_grad()
        mixer.loss(Evidence(*(part[rows] for part in evidence)), labels[rows]).backward()
        optimizer.step()
    safetensors.torch.save_file(mixer.state_dict(), PRIOR)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--size", type=int, default=3000)
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
