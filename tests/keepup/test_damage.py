"""A run folder that was copied while it ran, lost a file, or can't be written."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from keepup.run.folder import Run
from tests.consumers.test_crashes import limit_files_to
from tests.support import toy
from tests.support.commands import attempt, keepup, outputs, result, status

PAIRS = [*toy.pairs(239), ("today the storm", "MOT")]
PROBE = "".join(f"{source}\n" for source, _ in [*toy.pairs(10, seed=7), PAIRS[-1]])


@pytest.fixture(scope="module")
def learned(tmp_path_factory, toy_options):
    """Two stages, and the log as it was after the first."""
    folder = tmp_path_factory.mktemp("whole")
    stream = toy.write(folder / "stream.tsv", PAIRS, per_day=120)
    command = ["replay", stream, "--run", folder / "run", *toy_options, "--stage", 120]
    keepup(*command, "--limit", 120)
    shutil.copy(folder / "run" / "log.sqlite", folder / "early.sqlite")
    keepup(*command)
    return folder, result(folder / "run"), translate(folder / "run").out


@pytest.fixture
def run(learned, tmp_path):
    return shutil.copytree(learned[0] / "run", tmp_path / "run")


def translate(run, **options):
    return attempt("translate", "--run", run, stdin=PROBE, **options)


def send(run, *events):
    with Run(run, {}).log() as log:
        log.append("segments", [(None, json.dumps(event).encode()) for event in events])


def test_checkpoints_and_tables_that_are_ahead_of_the_log_swallow_no_edit(learned, run):
    shutil.copy(learned[0] / "early.sqlite", run / "log.sqlite")
    assert [status(run)[key] for key in ("segments", "learned", "version")] == [120, 120, 1]
    assert "MOT" not in translate(run).out
    keepup("replay", "--run", run)
    send(run, {"source": "today the storm", "target": "AUTRE"}, {"type": "flush"})
    assert translate(run).out.endswith("\nAUTRE\n")
    keepup("replay", "--run", run)
    assert [row["target"] for row in outputs(run)] == [t for _, t in PAIRS[:120]] + ["AUTRE"]


@pytest.mark.parametrize(("name", "size"), [("weights.safetensors", None), ("mixer.pt", 900)])
def test_a_checkpoints_file_is_named_and_then_made_again(learned, run, name, size):
    file = Run(run, {}).checkpoints.latest().folder / name
    os.truncate(file, size) if size else file.unlink()
    assert str(file) in translate(run).refusal()
    if not size:
        assert str(file) in attempt("export", "--run", run, "--opennmt", run / "a.pt").refusal()
    keepup("replay", "--run", run)
    assert (result(run), translate(run).out) == learned[1:]


def test_the_memory_and_its_keys_come_back_from_the_log(learned, run):
    for name in ("memory.sqlite", "keys.sqlite"):
        (run / name).unlink()
    assert translate(run).out == learned[2]
    assert learned[2].endswith("\nMOT\n")


@pytest.mark.parametrize("name", ["log.sqlite", "memory.sqlite", "results.sqlite"])
def test_a_damaged_sqlite_file_is_named(run, name):
    (run / f"{name}-wal").unlink(missing_ok=True)
    (run / name).write_bytes(b"not a database" * 100)
    assert name in attempt("export", "--run", run, "--outputs", "-").refusal()


def test_commands_that_only_read_work_on_a_full_disk(learned, run):
    send(run, {"source": "today the storm", "target": "AUTRE"})
    full = {"before": partial(limit_files_to, 4000)}  # enough for what they print
    assert translate(run, **full).out.endswith("\nAUTRE\n")
    assert "240 of 241" in keepup("status", "--run", run, **full)
    assert "promoted" in keepup("history", "--run", run, **full)


def test_an_export_never_overwrites_a_runs_own_files(run):
    for option, name in [
        ("--tmx", "log.sqlite"),
        ("--outputs", "run.json"),
        ("--opennmt", "base/x"),
    ]:
        assert "is part of the run" in attempt("export", "--run", run, option, run / name).refusal()
    with closing(sqlite3.connect(run / "log.sqlite")) as log:
        assert log.execute("SELECT count(*) FROM segments").fetchone()[0] > 240


def test_a_roll_back_that_was_refused_is_refused_in_a_rebuild_too(run):
    for _ in range(2):
        send(run, {"source": "red", "target": "rouge"}, {"type": "flush"})
        keepup("replay", "--run", run, "--set=keep_versions=0")
    assert "not kept" in attempt("rollback", "--run", run, "--to", 1).refusal()
    send(run, {"type": "rollback", "to": 1})
    keepup("replay", "--run", run)
    expected = result(run)
    assert (expected["version"], status(run)["pairs"]) == (4, 242)
    shutil.rmtree(run / "checkpoints")
    (run / "memory.sqlite").unlink()
    keepup("replay", "--run", run, "--set=keep_versions=9")
    assert (result(run), status(run)["pairs"]) == (expected, 242)
