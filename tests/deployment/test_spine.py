"""An OpenNMT-py checkpoint, Kafka, Faust, the trainer, PostgreSQL, and onmt_translate."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import oracles, toy
from tests.support.commands import keepup, outputs, result, until


def children_of(pid):
    found = subprocess.run(["pgrep", "-P", str(pid), "-f", "spawn_main"], capture_output=True)
    return [int(child) for child in found.stdout.split()]


@pytest.mark.parametrize("strategy", ["stages", "hybrid"])  # test_chaos.py also has online
def test_the_result_equals_the_embedded_runs(strategy, deployment, toy_options, toy_file, tmp_path):
    held = toy.write(tmp_path / "held.tsv", toy.pairs(10, seed=4))
    command = ["replay", toy_file, *toy_options, "--strategy", strategy, "--stage", "50"]
    command += ["--test", f"held={held}", "--set", "gate.fewest=5"]
    command += ["--set=stages.learning_rate=2e-4"]
    keepup(*command, "--run", tmp_path / "embedded")
    run, db = tmp_path / "kafka", ("--db", deployment.url)
    arguments = [sys.executable, "-m", "keepup", *command, "--run", run, *deployment.options]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as supervisor:
        try:
            until(lambda: len(children_of(supervisor.pid)) == 4)
            os.kill(children_of(supervisor.pid)[2], signal.SIGKILL)
            said = supervisor.communicate(timeout=120)[1]
        finally:
            supervisor.kill()
    assert supervisor.returncode == 0, said
    assert "ended with -9; starting it again" in said
    assert result(run, *db) == result(tmp_path / "embedded")
    tested = outputs(run, "--test", "held", *db)
    assert tested == outputs(tmp_path / "embedded", "--test", "held")
    assert deployment.sql("SELECT segments FROM stages ORDER BY stage") == [(50,), (50,), (30,)]
    assert deployment.url not in (run / "run.json").read_text()

    if strategy == "hybrid":  # an export holds the weights, and not the memory
        return
    keepup("export", "--run", run, "--opennmt", tmp_path / "out.pt")
    translated = oracles.onmt_translate(tmp_path / "out.pt.yaml", [row["source"] for row in tested])
    assert translated == [row["output"] for row in tested]


def test_the_roles_end_with_a_killed_supervisor(deployment, toy_options, toy_file, tmp_path):
    command = ["replay", toy_file, *toy_options, "--speed", "1", "--run", tmp_path / "run"]
    with subprocess.Popen(
        [sys.executable, "-m", "keepup", *command, *deployment.options]
    ) as parent:
        try:
            until(lambda: len(children_of(parent.pid)) == 4)
            children = ",".join(map(str, children_of(parent.pid)))
        finally:
            parent.kill()
    listing = ["ps", "-o", "args=", "-p", children]
    until(lambda: b"spawn_main" not in subprocess.run(listing, capture_output=True).stdout)
