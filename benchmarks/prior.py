"""Trains the weights that every run's mixer starts from, trainer/memory/mixer.safetensors.

python benchmarks/prior.py 1997-11.tsv.gz 1997-12.tsv.gz
"""

import argparse
import random
from itertools import islice
from pathlib import Path

import safetensors.torch
import torch
from trainer.memory.store import Entry, Store

from producers.files import read_rows
from trainer import formats
from trainer.forced import read
from trainer.learning.state import LearnerState
from trainer.memory import traces
from trainer.memory.mixer import PRIOR, Mixer
from trainer.memory.neighbours import Evidence, Neighbours
from trainer.memory.recall import recall
from trainer.settings import Memory

PAIR = ("en", "fr")
STEPS, BATCH, RATE = 5000, 256, 4e-3
AT_ONCE = 50  # pairs


@torch.no_grad()
def examples(translator, pairs):
    store, chooser = Store(), random.Random(0)
    for first in range(0, len(pairs), AT_ONCE):
        some, cases = pairs[first : first + AT_ONCE], []
        for ordinal, (pair, reading) in enumerate(
            zip(some, read(translator, some), strict=True), first
        ):
            past = LearnerState(count=ordinal).past(store)
            # Every memory begins empty, so some sentences are also seen with only the last few.
            young = past.between(ordinal - int(300 ** chooser.random()), ordinal)
            for seen in (past, young) if ordinal % 2 else (past,):
                matches = recall(pair[0], seen, Memory()).matches
                if reading and matches and not seen.repeat(pair[0]):
                    cases.append((*pair, reading.view, matches))
            store.add(Entry(ordinal, str(ordinal), *pair), searchable=True)
            store.add_trace(ordinal, traces.pack(reading))
        if cases:
            sources, targets, views, recalled = zip(*cases, strict=True)
            along = list(zip(range(len(cases)), targets, views, strict=True))
            for evidence, labels in Neighbours(translator, sources, recalled, {}).along(along):
                yield *evidence, labels


def trained(evidence, labels):
    torch.manual_seed(0)
    mixer = Mixer()
    optimizer = torch.optim.Adam(mixer.parameters(), fused=True)
    for step in range(STEPS):
        optimizer.param_groups[0]["lr"] = RATE * min(1, 1.5 * (1 - step / STEPS))
        rows = torch.randint(len(labels), (BATCH,))
        optimizer.zero_grad()
        mixer.loss(Evidence(*(part[rows] for part in evidence)), labels[rows]).backward()
        optimizer.step()
    return mixer


def main(args):
    translator, found = formats.load(args.model, PAIR).place("cpu"), []
    for file in args.files:
        rows = islice(read_rows([file], PAIR), args.size)
        found += examples(translator, [(row.source, row.target) for row in rows])
    *evidence, labels = map(torch.cat, zip(*found, strict=True))
    safetensors.torch.save_file(trained(evidence, labels).state_dict(), PRIOR)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--size", type=int, default=3000, help="pairs of each file")
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
