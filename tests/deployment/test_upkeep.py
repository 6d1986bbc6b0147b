"""Erasure and backup on Kafka and PostgreSQL."""

import shutil
import signal
import subprocess
from functools import partial

from tests.support import secrets
from tests.support.commands import attempt, die_at, keepup, result, status


def test_an_erasure_that_is_killed_leaves_no_trace_and_loses_nothing_else(
    deployment, toy_options, tmp_path, require
):
    require(not shutil.which("kcat") and "kcat is missing")
    run, db = tmp_path / "run", ["--db", deployment.url]
    options = [*deployment.options, *toy_options, "--strategy", "stages", "--stage", 30]
    keepup("replay", secrets.stream(tmp_path / "a.jsonl", 60, 40), "--run", run, *options)

    def output(*command):
        return subprocess.run(command, check=True, capture_output=True).stdout

    def traces():
        kcat = "kcat", "-b", deployment.kafka.address, "-C", "-e", "-q", "-t"
        found = [output(*kcat, deployment.connection.topic(t)) for t in ("segments", "evaluations")]
        found.append(output("pg_dump", deployment.url))
        return [bool(secrets.TRACE.search(each)) for each in found]

    before = status(run, *db)
    assert traces() == [True] * 3
    kill = partial(die_at, "streams.kafka_log", "_with_gaps")  # once the topics are deleted
    assert attempt("erase", "s", "--run", run, "--yes", *db, before=kill).code == -signal.SIGKILL
    assert "cut short" in attempt("status", "--run", run, *db).refusal()
    keepup("erase", "--run", run, *db)
    assert traces() == [False] * 3 and secrets.traces(run) == []
    keepup("replay", "--run", run, *db)
    after = status(run, *db)
    assert (after["pairs"], after["scores"]) == (60, before["scores"])

    keepup("backup", "--run", run, "--out", copy := tmp_path / "copy")
    assert result(copy) == result(run, *db)
    shutil.rmtree(copy / "checkpoints")
    keepup("replay", "--run", copy)
    assert status(copy)["weights_sha256"] == after["weights_sha256"] != before["weights_sha256"]
