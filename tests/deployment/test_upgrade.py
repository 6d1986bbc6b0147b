"""What release 0.3.0 itself stores, on SQLite and on Kafka with PostgreSQL, opens and goes on."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest

from streams.sqlite_log import SqliteLog
from tests.support import toy
from tests.support.commands import keepup, outputs, status
from trainer.sidecar.environments import python_with

RELEASE = "a7a6c84"
COPIED = "red vote and small storm"
PAIRS = [*toy.pairs(120), ("red vote", "UNDONE"), *toy.pairs(9, seed=1), *toy.pairs(20, seed=2)]
PAIRS[5] = COPIED, COPIED  # which is set aside


@pytest.fixture(scope="module")
def released(require, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    git = ["git", "-C", Path(__file__).parent.parent.parent, "archive", RELEASE]
    archive = subprocess.run(git, capture_output=True)
    require(archive.returncode and f"this checkout lacks commit {RELEASE}")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    python = python_with(tuple(project["dependencies"]))  # it needs pyonmttok's Python too

    def command(*arguments):
        arguments = [python, "-m", "keepup", *map(str, arguments)]
        return subprocess.run(arguments, cwd=folder, check=True, stdout=subprocess.PIPE).stdout

    return command


@pytest.mark.parametrize("on_kafka", [False, True])
def test_a_run_of_the_release(on_kafka, released, deployment, toy_options, tmp_path):
    run, stream = tmp_path / "run", toy.write(tmp_path / "stream.tsv", PAIRS, per_day=10)
    options = [*toy_options, "--stage", 120, *(deployment.options if on_kafka else ())]
    db = ["--db", deployment.url] * on_kafka  # whose password the run does not keep
    released("replay", stream, "--run", run, *options, "--limit", 130)
    edit = {"id": "x", "source": "green storm", "target": "AGAIN"}
    gone = {"id": "y", "source": "small bill", "target": "RETRACTED"}
    events = [{"type": "rollback", "to": 1}, edit, gone, {"type": "retract", "id": "x"}, edit]
    events += [{"source": "the work", "target": "KEPT"}, {"type": "retract", "id": "y"}]
    log = deployment.log() if on_kafka else SqliteLog(run / "log.sqlite")
    log.append("segments", [(None, json.dumps(e).encode()) for e in [*events, {"type": "flush"}]])
    released("replay", stream, "--run", run, "--limit", 140, *db)
    then = json.loads(released("status", "--run", run, "--json", *db))
    rows = [*map(json.loads, released("export", "--run", run, "--outputs", "-", *db).splitlines())]

    now = status(run, *db)
    assert {key: now[key] for key in then} == then
    assert outputs(run, *db) == [row for row in rows if row["id"] not in "xy"]
    probe = f"green storm\nthe work\nsmall bill\nred vote\n{COPIED}\n"
    again, kept, *others = keepup("translate", "--run", run, stdin=probe).splitlines()
    assert (again, kept) == ("AGAIN", "KEPT")  # the release took the first for a duplicate
    assert not {"RETRACTED", "UNDONE", COPIED} & set(others)
    keepup("rollback", "--run", run, "--to", 2)
    keepup("replay", stream, "--run", run, *db)
    later = status(run, *db)
    assert later["learned"] == later["segments"] == then["learned"] + 10
    assert keepup("translate", "--run", run, stdin="red vote\n") == "UNDONE\n"
