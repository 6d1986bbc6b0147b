"""An import of many times a memory's size: its pace, a look-up, and a server's start.

    python benchmarks/larger.py HANSARD/*.tsv.gz --copies 10

Each copy after the first has its sources' longer words shuffled among themselves, so that it brings
new pairs and triples of words, as new text would. It is of no use for translating.
"""

import argparse
import json
import random
import re
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from calls import keepup
from serving import server

from keepup.run.folder import Run
from producers.files import read_rows
from trainer.memory.recall import recall
from trainer.memory.view import MemoryView
from trainer.settings import Memory

PAIR = ("en", "fr")
ASKED = 300  # of the last rows, which are not imported
LONG_WORD = re.compile(r"\b[a-z]{5,}\b")


def shuffled(text, chooser):
    own = LONG_WORD.findall(text)
    chooser.shuffle(own)
    return LONG_WORD.sub(lambda _: own.pop(), text)


def look_ups(run, sources):
    """In milliseconds: the median and the 95th percentile."""
    seconds = []
    with run.log() as log, run.interpreter(log) as interpreter:
        view = MemoryView(interpreter.view())
        for source in sources:
            started = time.perf_counter()
            recall(source, view, Memory())
            seconds.append(time.perf_counter() - started)
    return (np.percentile(seconds, [50, 95]) * 1000).round().tolist()


def main(args, folder):
    rows = [(row.source, row.target) for row in read_rows(args.files, PAIR)]
    rows, asked = rows[:-ASKED], [source for source, _ in rows[-ASKED:]]
    for copy in range(args.copies):
        file, chooser = folder / f"{copy}.jsonl", random.Random(copy)
        with file.open("w") as lines:
            for at, (source, target) in enumerate(rows):
                source = shuffled(source, chooser) if copy else source
                print(json.dumps({"id": f"{copy}-{at}", "en": source, "fr": target}), file=lines)
        started = time.monotonic()
        keepup("import", file, "--run", folder / "run", "--pair", "en-fr", "--model", args.model)
        result = {"copies": copy + 1, "import_seconds": round(time.monotonic() - started)}
        result["peak_mb"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
        print(
            json.dumps(result | {"look_up_ms": look_ups(Run(folder / "run", {}), asked)}),
            flush=True,
        )
        file.unlink()
    disk = sum(file.stat().st_size for file in (folder / "run").rglob("*")) >> 20
    started = time.monotonic()
    with server(folder, []):
        print(json.dumps({"disk_mb": disk, "start_seconds": round(time.monotonic() - started)}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--model", default="google-t5/t5-small")
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args(), Path(name))
