"""What a translator is served, beside what a replay of the same pairs reports.

    python benchmarks/served.py 1998-04.tsv.gz --limit 1000

Each pair is asked for over HTTP and then corrected, as fast as the server answers: once with every
role at work, and once with the trainer stopped. The answers are scored here, as they arrived.
"""

import argparse
import json
import os
import signal
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
from calls import keepup
from gains import gain
from serving import server

from keepup.run.folder import Run


def stop_trainer(folder):
    """It is the process that holds its role's lock. It stays alive, so none takes its place."""
    lock = (folder / "run/locks/train").stat().st_ino
    while not (
        held := [x for x in Path("/proc/locks").read_text().split("\n") if f":{lock} " in x]
    ):
        time.sleep(0.1)
    os.kill(pid := int(held[0].split()[4]), signal.SIGSTOP)
    return pid


def served(rows, options, stopped):
    """The rows with the server's outputs, and the seconds that each took."""
    answered, seconds = [], []
    with tempfile.TemporaryDirectory() as name, server(Path(name), options) as address:
        trainer = stopped and stop_trainer(Path(name))
        try:
            with httpx.Client(base_url=f"{address}/v1", timeout=60, trust_env=False) as client:
                for row in rows:
                    answer = client.post("translate", json={"texts": [row["source"]]})
                    (output,) = answer.raise_for_status().json()["translations"]
                    answered.append(row | {"output": output})
                    seconds.append(answer.elapsed.total_seconds())
                    edit = {"source": row["source"], "target": row["target"]}
                    client.post("edits", json={"edits": [edit]}).raise_for_status()
        finally:
            if trainer:
                os.kill(trainer, signal.SIGKILL)
    return answered, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("file")
    parser.add_argument("--limit", default="1000")
    parser.add_argument("--model", default="google-t5/t5-small")
    args, more = parser.parse_known_args()
    options = ["--pair", "en-fr", "--model", args.model, *more]
    with tempfile.TemporaryDirectory() as name:
        keepup("replay", args.file, "--limit", args.limit, "--run", name, *options)
        rows = list(Run(Path(name), {}).results.outputs())
    print(json.dumps({"how": "replay", "gain": round(gain(rows)[0], 2)}), flush=True)
    for how, stopped in ("served", False), ("served, trainer stopped", True):
        answered, seconds = served(rows, options, stopped)
        times = np.percentile(seconds, [50, 95, 100]) * 1000
        result = {"how": how, "gain": round(gain(answered)[0], 2)}
        result["same_outputs"] = sum(a == b for a, b in zip(rows, answered, strict=True))
        result |= zip(("p50_ms", "p95_ms", "max_ms"), times.round().tolist(), strict=True)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
