"""The way from files to stages, without a model: rate, memory, restart and latency.

    make services
    python benchmarks/pipeline.py HANSARD/*.tsv.gz --kafka 127.0.0.1:9092

Times include starting the processes. Memory is each process's peak, which Linux reports.
"""

import argparse
import multiprocessing
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from keepup.run.process import guarded
from producers.replay import Feed, Selection, Spool
from streams.connection import Connection, Security
from streams.cutting import Batch, Cutter, Rule, last_batch
from streams.sqlite_log import SqliteLog

SEGMENT = b'{"source": "Hear, hear!", "target": "Bravo!"}'
FLUSH = b'{"type": "flush"}'


def embedded(files, limit):
    """As `keepup replay` does it."""
    with guarded(), tempfile.TemporaryDirectory() as folder:
        log = SqliteLog(Path(folder, "log"))
        Feed(log, Spool(Selection(files, limit=limit).rows(("en", "fr")))).step()
        Cutter(log, Rule(stage=3000, updates=0)).catch_up()
        return last_batch(log).counted, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


class Stream:
    def __init__(self, log, folder):
        self.log, self.folder, self.processes, self.next_batch = log, folder, [], 0

    def start(self, role, *arguments):
        connection = self.log.connection
        command = [sys.executable, "-m", "keepup", role, *arguments, "--run", self.folder]
        command += ["--kafka", connection.servers, "--stream", connection.stream]
        self.processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def batch(self, wanted, meanwhile=lambda: None):
        while True:
            meanwhile()
            assert not self.processes[-1].poll(), "a role failed"
            for record in self.log.poll("batches", self.next_batch, 0.2):
                self.next_batch = record.position + 1
                if wanted(batch := Batch.model_validate_json(record.value)):
                    return batch


@contextmanager
def new_stream(servers):
    from kafka import KafkaAdminClient

    from streams.kafka_log import TOPICS, KafkaLog

    connection = Connection(servers, f"benchmark-{uuid.uuid4().hex[:8]}", Security())
    with tempfile.TemporaryDirectory() as folder, closing(KafkaLog(connection)) as log:
        stream = Stream(log, folder)
        try:
            yield stream
        finally:
            for process in stream.processes:
                process.kill()
                process.wait()
    with closing(KafkaAdminClient(bootstrap_servers=servers)) as admin:
        admin.delete_topics([connection.topic(topic) for topic in TOPICS])


def through_kafka(files, limit, servers):
    with new_stream(servers) as stream:
        started = time.perf_counter()
        options = ["--pair", "en-fr", *(["--limit", str(limit)] if limit else [])]
        roles = {"produce": stream.start("produce", *files, *options), "cut": stream.start("cut")}
        peaks = {}

        def note_memory():
            for name, process in roles.items():
                status = Path(f"/proc/{process.pid}/status").read_text()
                peaks.update((name, int(kb) >> 10) for kb in re.findall(r"VmHWM:\s*(\d+)", status))

        count = stream.batch(lambda batch: batch.flushed, note_memory).counted
        report("Kafka", count, started, ", ".join(f"{k} {v} MB" for k, v in peaks.items()))

        stream.log.append("segments", [(None, SEGMENT)] * 2999)  # the most that it must reread
        roles["cut"].kill()
        roles["cut"].wait()
        stream.log.append("segments", [(None, FLUSH)])
        started = time.perf_counter()
        stream.start("cut")
        stream.batch(lambda batch: batch.flushed)
        print(f"  a killed cutter cuts again after {time.perf_counter() - started:.1f} s")


def latency(servers, samples=500):
    """From the start of the send until the trainer's reads have the batch and its segment."""
    with new_stream(servers) as stream:
        stream.start("cut", "--strategy", "online")
        times = []
        for _ in range(samples + 1):
            started = time.perf_counter()
            stream.log.append("segments", [(None, SEGMENT)])
            batch = stream.batch(lambda batch: True)
            assert len(list(stream.log.scan("segments", batch.start, batch.end))) == 1
            times.append((time.perf_counter() - started) * 1000)
            time.sleep(0.03)
        shares = statistics.quantiles(times[1:], n=100)  # the first waited for the cutter to start
        print(
            f"one sentence: median {shares[49]:.1f} ms, 95% {shares[94]:.1f}, 99% {shares[98]:.1f}"
        )


def report(name, count, started, memory):
    seconds = time.perf_counter() - started
    print(f"{name}: {count:,} pairs in {seconds:.1f} s, {count / seconds:,.0f} a second; {memory}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--kafka", help="a broker on which to make and delete topics")
    parser.add_argument("--small", type=int, default=68_000, help="pairs, to compare memory with")
    args = parser.parse_args()
    for limit in (args.small, None):
        started = time.perf_counter()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as alone:
            count, megabytes = alone.submit(embedded, args.files, limit).result()
        report("embedded", count, started, f"{megabytes} MB")
        if args.kafka:
            through_kafka(args.files, limit, args.kafka)
    if args.kafka:
        latency(args.kafka)
