"""Trains the weights that every run's mixer starts from, trainer/memory/mixer.safetensors.

python benchmarks/prior.py --streams FILE:PAIRS... --imports PATTERN:PAIRS...

Each pair of a stream is asked for with those before it in the memory. Of an import, all but the
last pairs are in the memory, and some of those are asked for. docs/results.md has the files.
"""

import argparse
import glob
import random
from itertools import islice
from pathlib import Path

import safetensors.torch
import torch

from producers.files import read_rows
from streams.interpreter import Interpreter
from streams.segments import Origin, Segment
from trainer import formats
from trainer.forced import read
from trainer.memory import index
from trainer.memory.keys import Keys
from trainer.memory.mixer import PRIOR, Mixer
from trainer.memory.neighbours import Evidence, Neighbours
from trainer.memory.recall import recall
from trainer.memory.view import MemoryView
from trainer.settings import Memory

PAIR = ("en", "fr")
STEPS, BATCH, RATE = 6000, 256, 4e-3
TRAINED_ON = 85  # per cent of each set; the rest is held out
AT_ONCE = 50  # sentences
YOUNG = 300  # pairs in a young memory, at most
# Matches whose keys are read, of an import and of a stream. A busy server has few or none.
REREAD, KEYED = (0, 1, 2, 4, 4, 8, 8, 16), (0, 4, 16, 48, 96, 96)
MOST_HELD = 20_000  # pairs at the end of an import, of which it lacks up to a fifth


def memory_of(model, rows, origin):
    interpreter = Interpreter()
    interpreter.db.define(index.TABLES)
    for first in range(0, len(rows), index.IN_BULK):
        some = rows[first : first + index.IN_BULK]
        interpreter.take([Segment(source=row.source, target=row.target) for row in some], origin)
    index.index_all(interpreter.view(), model.reader)
    return MemoryView(interpreter.view())


def of_stream(model, rows):
    """Each pair with what came before it, and some also with the last few, as in a young memory."""
    memory, chooser = memory_of(model, rows, Origin.REPLAYED), random.Random(0)
    for pair in memory.log.pairs():
        yield pair, memory.before(pair.ordinal)
        if chooser.random() < 0.3:
            span = max(0, pair.ordinal - int(YOUNG ** chooser.random())), pair.ordinal
            yield pair, MemoryView(memory.log.within(span))


def of_import(model, rows, count):
    """With all of it, or now and then with as little as a thousandth."""
    memory, chooser = memory_of(model, rows, Origin.IMPORTED), random.Random(0)
    end = len(rows) - min(len(rows) // 5, MOST_HELD)
    for pair in memory.log.at(sorted(chooser.sample(range(end, len(rows)), count))):
        size = end / 1000 ** chooser.random() if chooser.random() < 0.2 else end
        yield pair, MemoryView(memory.log.within((end - int(size), end)))


@torch.no_grad()
def examples(model, asked):
    """For each new sentence: the parts of the evidence along its target, and its tokens."""
    keys, chooser = Keys(model, None, Memory()), random.Random(0)
    asked = (
        (each, view) for pair, view in asked for each in index.sentences_of(pair, model.reader)
    )
    new = ((sentence, view) for sentence, view in asked if not view.repeat(sentence.source))
    while some := list(islice(new, AT_ONCE)):
        passes = read(model, [(sentence.source, sentence.target) for sentence, _ in some])
        sources, recalled, cases = [], [], []
        for (sentence, view), forced in zip(some, passes, strict=True):
            most = chooser.choice(REREAD if view.log.imports else KEYED)
            found = recall(sentence.source, view, Memory(reread=most)).matches
            if forced and found:
                cases.append((len(sources), sentence.target, forced.view))
                sources.append(sentence.source)
                recalled.append([m._replace(keyed=at < most) for at, m in enumerate(found)])
        wanted = [match.sentence for matches in recalled for match in matches if match.keyed]
        for evidence, labels in Neighbours(model, sources, recalled, keys.of(wanted)).along(cases):
            yield *evidence, labels


def joined(found):
    *parts, labels = map(torch.cat, zip(*found, strict=True))
    return Evidence(*parts), labels


def trained(evidence, labels):
    torch.manual_seed(0)
    mixer = Mixer()
    optimizer = torch.optim.Adam(mixer.parameters(), fused=True)
    for step in range(STEPS):
        optimizer.param_groups[0]["lr"] = RATE * min(1, 1.5 * (1 - step / STEPS))
        rows = torch.randint(len(labels), (BATCH,))
        optimizer.zero_grad()
        mixer.loss(Evidence(*(part[rows] for part in evidence)), labels[rows]).backward()
        torch.nn.utils.clip_grad_norm_(mixer.parameters(), 1)
        optimizer.step()
    return mixer


def main(args):
    model, sets = formats.load(args.model, PAIR).place("cpu"), {}
    for each in args.streams:
        file, _, size = each.rpartition(":")
        rows = list(islice(read_rows([Path(file)], PAIR), int(size)))
        sets[f"stream {file}"] = list(examples(model, of_stream(model, rows)))
    for each in args.imports:
        pattern, _, count = each.rpartition(":")
        rows = list(read_rows([*map(Path, sorted(glob.glob(pattern)))], PAIR))  # noqa: PTH207
        sets[f"import {pattern}"] = list(examples(model, of_import(model, rows, int(count))))
    cuts = {name: len(found) * TRAINED_ON // 100 for name, found in sets.items()}
    mixer = trained(*joined([x for name, cut in cuts.items() for x in sets[name][:cut]]))
    safetensors.torch.save_file(mixer.state_dict(), PRIOR)
    for name, cut in cuts.items():
        print(f"{name}: held-out loss {mixer.loss(*joined(sets[name][cut:])).item():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", nargs="+", metavar="FILE:PAIRS", default=[])
    parser.add_argument("--imports", nargs="+", metavar="PATTERN:PAIRS", default=[])
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
