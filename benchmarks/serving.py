"""Translators asking and correcting at a steady pace, while stages train.

    python benchmarks/serving.py HANSARD.tsv.gz [--memory FILE...] [OPTIONS OF keepup serve]

A backlog of edits is sent first, and topped up, so that the trainer is never idle. Each translator
then asks for a sentence, and sends the Hansard's translation as its correction. The server is
killed at the end, and the log is read for every edit that was acknowledged.
"""

import argparse
import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from calls import keepup

from keepup.run.folder import Run
from keepup.run.inputs import fit_rows
from producers.replay import Selection
from streams.segments import parse


class Load:
    def __init__(self, address, rows, options):
        self.client = httpx.AsyncClient(base_url=address, timeout=60, trust_env=False)
        self.rows, self.options = rows, options
        self.seconds = {"translate": [], "edits": []}
        self.failures, self.acknowledged, self.lags = [], {}, []

    async def post(self, route, body, timed=True):
        started = time.perf_counter()
        try:
            answer = (await self.client.post(f"/v1/{route}", json=body)).raise_for_status().json()
        except httpx.HTTPError as error:
            self.failures.append(repr(error))
            return None
        if timed:
            self.seconds[route].append(time.perf_counter() - started)
        return answer

    async def correct(self, rows, timed=True, **more):
        edits = [{"source": row.source, "target": row.target, **more} for row in rows]
        if answer := await self.post("edits", {"edits": edits}, timed):
            self.acknowledged.update(zip(answer["ids"], rows, strict=True))

    async def translator(self, number, started):
        chooser, every = random.Random(number), self.options.every
        first = chooser.uniform(0, every)
        for due in np.arange(first, self.options.seconds, every):
            await asyncio.sleep(started + due - time.monotonic())
            row = next(self.rows)
            if answer := await self.post("translate", {"texts": [row.source]}):
                await asyncio.sleep(chooser.uniform(0.2, 0.7) * every)  # the translator's work
                await self.correct([row], shown=answer["translations"][0])

    async def top_up(self):
        try:
            lag = (await self.client.get("/health")).raise_for_status().json()["lag"]
        except httpx.HTTPError as error:
            self.failures.append(repr(error))
            return
        self.lags.append(lag)
        for _ in range(lag, 2 * self.options.stage, 100):
            await self.correct([next(self.rows) for _ in range(100)], timed=False)

    async def run(self):
        await self.post("translate", {"texts": ["Order, please."]}, timed=False)  # warm-up
        await self.top_up()
        started, numbers = time.monotonic(), range(self.options.translators)
        working = asyncio.gather(*(self.translator(number, started) for number in numbers))
        while not working.done():
            await asyncio.wait([working], timeout=5)
            await self.top_up()
        await working


@contextmanager
def server(folder, options):
    command = [sys.executable, "-m", "keepup", "serve", "--run", folder / "run", "--port", "0"]
    messages = folder / "messages"
    with messages.open("w") as stderr, subprocess.Popen([*command, *options], stderr=stderr) as run:
        try:
            while not (found := re.search(r"(http://\S+)/dashboard", messages.read_text())):
                if run.poll() is not None:
                    sys.exit(messages.read_text())
                time.sleep(0.2)
            yield found[1]
        finally:
            run.kill()
            time.sleep(2)  # its children end after it
            print(messages.read_text(), end="", file=sys.stderr)


def lost(folder, acknowledged):
    with Run(folder, {}).log() as log:
        events = map(parse, log.scan("segments", 0, log.end("segments")))
        held = {getattr(event, "id", None): getattr(event, "target", None) for event in events}
    return sum(held.get(name) != row.target.strip() for name, row in acknowledged.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--memory", nargs="+", metavar="FILE", help="imported first")
    parser.add_argument("--translators", type=int, default=40)
    parser.add_argument("--every", type=float, default=30, help="seconds")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--stage", type=int, default=500)
    options, more = parser.parse_known_args()
    rows = fit_rows(Selection([options.file]), ("en", "fr"))
    given = ["--pair", "en-fr", "--model", options.model, "--stage", str(options.stage), *more]
    with tempfile.TemporaryDirectory() as name:
        if options.memory:
            keepup("import", *options.memory, "--run", Path(name) / "run", *given[:4])
        with server(Path(name), given) as address:
            load = Load(address, rows, options)
            asyncio.run(load.run())
        run = Run(Path(name) / "run", {})
        result = {
            "cores": os.cpu_count(),
            "strategy": run.settings.strategy,
            "failures": len(load.failures),
            "edits_acknowledged": len(load.acknowledged),
            "edits_lost": lost(run.folder, load.acknowledged),
            "stages_trained": run.results.progress()[1].stages,
            "least_lag": min(load.lags[1:], default=0),  # at a stage or more, training never rested
        }
    for route, seconds in load.seconds.items():
        points = np.percentile(seconds or [np.nan], [50, 95, 100]) * 1000
        result[route] = {"requests": len(seconds)}
        result[route] |= zip(("p50_ms", "p95_ms", "max_ms"), points.round(1).tolist(), strict=True)
    print(*load.failures[:5], json.dumps(result, indent=1), sep="\n")
    sys.exit(bool(result["failures"] or result["edits_lost"]))


if __name__ == "__main__":
    main()
