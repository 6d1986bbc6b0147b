"""How long a look-up takes in a large memory, and the process's peak size.

python benchmarks/memory.py HANSARD.tsv.gz...
"""

import argparse
import resource
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from trainer.memory.store import Entry, Store

from producers.files import read_rows
from trainer.learning.state import LearnerState
from trainer.memory.recall import recall
from trainer.settings import Memory


def main(args):
    rows = read_rows(args.files, ("en", "fr"))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "memory.sqlite")
        store, started = Store(file), time.process_time()
        for ordinal, row in enumerate(islice(rows, args.size)):
            store.add(Entry(ordinal, row.id, row.source, row.target), searchable=True)
            if ordinal % 3000 == 0:
                store.commit()
        store.commit()
        store.close()
        each = (time.process_time() - started) / args.size * 1000
        print(f"{args.size:,} pairs: {each:.2f} ms to add one, {file.stat().st_size >> 20} MB")
        past, seconds = LearnerState(count=args.size).past(Store(file)), []
        for row in islice(rows, 1000):
            started = time.perf_counter()
            _ = past.repeat(row.source) or recall(row.source, past, Memory())
            seconds.append(time.perf_counter() - started)
    median, high, most = np.percentile(seconds, [50, 95, 100]) * 1000
    print(f"look-up: median {median:.1f} ms, 95th percentile {high:.1f}, slowest {most:.1f}")
    print(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--size", type=int, default=384_000)
    main(parser.parse_args())
