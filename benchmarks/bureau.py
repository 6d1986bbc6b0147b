"""What a server's streams cost in memory, disk and idle CPU, beside one stream. Linux only.

python benchmarks/bureau.py --streams 10
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

IDLE = 10  # seconds


def cost(count, model, folder):
    runs = [part for n in range(count) for part in ("--run", folder / f"s{n}")]
    options = ["--pair", "en-fr", "--model", model, "--port", "0", "--set", "web.quiet=3600"]
    command = [sys.executable, "-m", "keepup", "serve", *runs, *options]
    started = time.monotonic()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(filter(None, (re.search(r"http://[\d.:]+", x) for x in server.stderr)))[
                0
            ]
            ready = time.monotonic() - started
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                for n in range(count):
                    edit = {"source": "The storm is over.", "target": "La tempête est finie."}
                    client.post(f"/v1/edits?stream=s{n}", json={"edits": [edit]})
                    texts = {"texts": ["The storm has begun."]}
                    client.post(f"/v1/translate?stream=s{n}", json=texts).raise_for_status()
            time.sleep(5 + 2 * count)  # for the trainer to load them all
            children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
            processes = [Path("/proc", str(pid)) for pid in (server.pid, *children)]
            before = cpu_seconds(processes)
            time.sleep(IDLE)
            share = (cpu_seconds(processes) - before) / IDLE
            rollups = "".join((each / "smaps_rollup").read_text() for each in processes)
            memory = sum(map(int, re.findall(r"^Pss: +(\d+)", rollups, re.M))) >> 10
        finally:
            server.terminate()
    disk = sum({file.stat().st_ino: file.stat().st_size for file in folder.rglob("*")}.values())
    print(f"| {count} | {memory} MB | {disk >> 20} MB | {share:.1%} | {ready:.0f} s |", flush=True)


def cpu_seconds(processes):
    fields = ((each / "stat").read_text().rpartition(")")[2].split() for each in processes)
    return sum(int(own[11]) + int(own[12]) for own in fields) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10)
    parser.add_argument("--model", default="google-t5/t5-small")
    args = parser.parse_args()
    print("| Streams | Memory | Disk | Of a core, idle | First start |\n" + "|---" * 5 + "|")
    for count in 1, args.streams:
        with tempfile.TemporaryDirectory() as name:
            cost(count, args.model, Path(name))
