"""The commands, end to end, on the embedded log."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

from streams.sqlite_log import SqliteLog
from tests.support import oracles, toy
from tests.support.commands import Process, attempt, keepup, outputs, result, status, until
from trainer import formats


@pytest.mark.parametrize("strategy", ["frozen", "stages", "online"])
def test_a_tiny_model_learns_the_toy_task(strategy, toy_options, tmp_path):
    stream = toy.write(tmp_path / "stream.tsv", toy.pairs(410))
    new = toy.write(tmp_path / "new.tsv", toy.pairs(50, seed=7))
    run = tmp_path / "run"
    options = ["--strategy", strategy, "--stage", "day", "--test", f"new={new}"]
    options += ["--set", "stages.epochs=12", "--set", "stages.learning_rate=1e-3"]
    options += ["--set", "online.optimizer=adagrad", "--set", "online.learning_rate=8e-3"]
    summary = keepup("replay", stream, "--run", run, *toy_options, *options)
    assert f"keepup translate --run {run}" in summary
    now, rows = status(run), outputs(run)
    assert (now["segments"], now["learned"], now["stages"]) == (410, 410, 11)
    assert [(row["source"], row["target"]) for row in rows] == toy.pairs(410)
    assert list(rows[0]) == ["id", "time", "source", "target", "output", "baseline", "version"]
    assert [row["output"] for row in rows if not row["version"]] == [
        row["baseline"] for row in rows if not row["version"]
    ]
    latest = keepup("translate", "--run", run, stdin="the house wants the work\n")
    if strategy == "frozen":
        assert (now["version"], now["scores"]["gain"]) == (0, 0)
        assert "chambre" not in latest
    else:
        assert now["scores"]["gain"] > 15
        assert now["tests"]["new"]["bleu"] > now["tests"]["new"]["baseline_bleu"] + 30
        assert "chambre" in latest
        assert any("œuvre" in row["output"] for row in rows)


@pytest.mark.parametrize("strategy", ["stages", "online"])
def test_a_target_never_changes_its_own_output_or_an_earlier_one(strategy, toy_options, tmp_path):
    pairs, said = toy.pairs(40), []
    pairs[20] = pairs[15]
    for name, target in (("a", pairs[15][1]), ("b", "Ÿ rouge rouge rouge 😀 " * 5)):
        pairs[15] = (pairs[15][0], target)
        stream = toy.write(tmp_path / f"{name}.tsv", pairs)
        options = ["--strategy", strategy, "--stage", 10, "--set", "online.learning_rate=0.02"]
        keepup("replay", stream, "--run", tmp_path / name, *toy_options, *options)
        said.append([row["output"] for row in outputs(tmp_path / name)])
    unlearned = 20 if strategy == "stages" else 16
    assert said[0][:unlearned] == said[1][:unlearned]
    assert said[0] != said[1]


def test_speed_changes_the_wait_and_nothing_else(toy_options, toy_file, tmp_path):
    command = ["replay", toy_file, *toy_options, "--stage", 30, "--limit", 80]
    keepup(*command, "--run", tmp_path / "max")
    started = time.monotonic()
    keepup(*command, "--run", tmp_path / "paced", "--speed", 30_000)
    assert time.monotonic() - started > 2 * 8.7 * 3600 / 30_000
    assert result(tmp_path / "paced") == result(tmp_path / "max")


def test_a_run_resumes_with_more_input_and_without_its_model(toy_model, toy_file, tmp_path):
    shutil.copytree(toy_model.parent, tmp_path / "model")
    start = ["replay", toy_file, "--pair", "en-fr", "--model", tmp_path / "model" / "toy.pt"]
    keepup(*start, "--run", tmp_path / "whole", "--stage", 40)
    keepup(*start, "--run", tmp_path / "run", "--stage", 40, "--limit", 80)
    shutil.rmtree(tmp_path / "model")
    (tmp_path / "run").rename(tmp_path / "moved")
    keepup("replay", toy_file, "--run", tmp_path / "moved")
    (tmp_path / "moved" / "results.sqlite").unlink()
    keepup("replay", "--run", tmp_path / "moved")
    assert result(tmp_path / "moved") == result(tmp_path / "whole")


@pytest.fixture(scope="module")
def finished(toy_options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    pairs = toy.pairs(60)
    pairs[3] = ("[bold]no translation", "")
    stream = toy.write(folder / "stream.tsv", pairs)
    command = ["replay", stream, "--run", folder / "run", *toy_options, "--stage", 30]
    command += ["--strategy", "stages"]
    keepup(*command, "--test", f"held={toy.write(folder / 'held.tsv', toy.pairs(5, seed=4))}")
    return command, folder / "run"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (["--set", "stages.epochs=9"], "stages.epochs: this run began with 4, not 9"),
        (["--set", "decoding.beam=2"], "decoding.beam"),
        (["--strategy", "frozen"], "strategy: this run began with stages"),
        (["--strategy", "online"], "strategy"),
        (["--set", "delay=5"], "delay: this run began with 0"),
        (["--stage", 31], "--stage 30"),
        (["--limit", 10], "input ends at pair 11"),
        (["--pair", "fr-en"], "en-fr"),
        (["--test", "held={stream}"], "--test held: not the set"),
        (["--model", "{other}"], "not the base"),
    ],
)
def test_resuming_with_a_change_is_refused_by_name(change, named, finished, tmp_path):
    command, run = finished
    places = {"stream": toy.write(tmp_path / "other.tsv", toy.pairs(3))}
    if "{other}" in change:
        places["other"] = oracles.opennmt_checkpoint(tmp_path)
    before = (run / "run.json").read_text(), status(run)
    assert named in attempt(*command, *(str(c).format(**places) for c in change)).refusal()
    assert ((run / "run.json").read_text(), status(run)) == before


def test_a_lost_or_replaced_log_is_refused(finished, tmp_path):
    run = shutil.copytree(finished[1], tmp_path / "run")
    (run / "log.sqlite").unlink()
    assert "log is missing" in attempt("replay", "--run", run).refusal()
    SqliteLog(run / "log.sqlite").close()
    assert "another log" in attempt("replay", "--run", run).refusal()


def test_status_shows_what_was_set_aside_as_plain_text(finished):
    shown = keepup("status", "--run", finished[1])
    assert "59 of 59 segments" in shown
    assert "position 3: target: empty" in shown
    assert "[bold]no translation" in shown


def test_translate_and_export_give_each_kept_version(finished, toy_model, tmp_path):
    run, lines = finished[1], "the house reads\n\nthe small bill\r\nthe red vote today"
    base = keepup("translate", "--model", toy_model, "--pair", "en-fr", stdin=lines)
    assert [bool(line) for line in base.splitlines()] == [True, False, True, True]
    assert keepup("translate", "--run", run, "--version", 0, stdin=lines) == base
    assert "0, " in attempt("translate", "--run", run, "--version", 99).refusal()
    assert "line 2: not UTF-8" in attempt("translate", "--run", run, stdin=b"a\n\xe9\n").refusal()
    assert "over 10,000" in attempt("translate", "--run", run, stdin="x" * 10_001).refusal()

    tested = outputs(run, "--test", "held")
    sources = "".join(row["source"] + "\n" for row in tested)
    latest = keepup("translate", "--run", run, stdin=sources).splitlines()
    assert latest == [row["output"] for row in tested]
    keepup("export", "--run", run, "--opennmt", tmp_path / "out.pt", "--outputs", tmp_path / "o")
    exported = formats.load(str(tmp_path / "out.pt"), ("en", "fr"))
    assert exported.weights_sha256() == status(run)["weights_sha256"]
    assert len((tmp_path / "o").read_text().splitlines()) == 59
    assert "base model" in attempt("export", "--run", run, "--opennmt", toy_model).refusal()
    assert "Is a directory" in attempt("export", "--run", run, "--outputs", tmp_path).refusal()


def test_read_prints_json_lines_that_replay_takes(finished, tmp_path):
    ended = attempt("read", finished[0][1], "--pair", "en-fr")
    assert "line 5: set aside (target: empty)" in ended.err
    keys = ("id", "time", "source", "target")
    expected = [{key: row[key] for key in keys} for row in outputs(finished[1])]
    assert [json.loads(line) for line in ended.out.splitlines()] == expected
    (tmp_path / "a.jsonl").write_text(ended.out)
    assert keepup("read", tmp_path / "a.jsonl", "--pair", "en-fr") == ended.out


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        (["missing.tsv"], "missing.tsv: no such file"),
        (["{broken}"], "broken.tsv, line 3: 1 columns"),
        (["--test", "t={broken}"], "broken.tsv, line 3"),
        (["--test", "nameless.tsv"], "NAME=FILE"),
        (["--pair", "en-de"], "no columns en and de"),
        (["--pair", "english"], "not two language codes"),
        (["--model", "missing.pt"], "missing.pt: no such file"),
        (["--model", "{broken}"], "not a PyTorch checkpoint"),
        (["--set", "stages.epoch=2"], "no setting stages.epoch; did you mean stages.epochs?"),
        (["--set", "stages.epochs=0"], "stages.epochs = '0'"),
        (["--set", "device=cuda:99"], "no cuda:99"),
        (["--strategy", "magic"], "strategy = 'magic'"),
        (["--speed", "-1"], "--speed"),
        (["--from", "2001-01-01"], "no sentence pairs"),
        (["--db", "mysql://x"], "postgresql or sqlite"),
    ],
)
def test_a_fault_is_one_line_and_leaves_nothing_behind(
    extra, named, toy_options, toy_file, tmp_path
):
    (broken := tmp_path / "broken.tsv").write_text("en\tfr\na\tb\ncut")
    extra = [argument.format(broken=broken) for argument in extra]
    assert (
        named
        in attempt("replay", toy_file, "--run", tmp_path / "run", *toy_options, *extra).refusal()
    )
    assert not (tmp_path / "run").exists()


def test_a_second_writer_is_refused_and_a_reader_is_not(toy_options, toy_file, tmp_path):
    command = ["replay", toy_file, "--run", tmp_path / "run", *toy_options]
    first = Process(*command, "--speed", 1)
    until((tmp_path / "run" / "run.json").exists)
    assert "in use" in attempt(*command).refusal()
    until(lambda: status(tmp_path / "run")["segments"] == 1)
    assert first.end(signal.SIGINT).code == 130
    keepup(*command)
    assert status(tmp_path / "run")["learned"] == 130


def test_a_terminal_gets_a_bar_with_rate_time_left_and_gain(toy_options, toy_file, tmp_path):
    ours, theirs = pty.openpty()
    command = ["replay", toy_file, "--run", tmp_path / "run", "--stage", 40, *toy_options]
    arguments = [sys.executable, "-m", "keepup", *map(str, command)]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(arguments, stderr=theirs, stdout=subprocess.DEVNULL, env=env):
        drawn = b""
        while b"\x1b[?25h" not in drawn and b"Traceback" not in drawn:  # the cursor comes back
            drawn += os.read(ours, 1 << 16)
    assert all(part in drawn for part in (b"130/130", b"sentences/s", b" left, gain +"))


@pytest.mark.parametrize("command", [["--help"], ["status", "--json", "--run"]])
def test_quick_commands_import_nothing_slow(command, finished):
    arguments = [sys.executable, "-X", "importtime", "-m", "keepup", *command, finished[1]]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert not names & {"torch", "sqlalchemy", "kafka", "faust", "numpy", "sacrebleu"}


def test_the_release_is_named():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert keepup("--version").split() == ["keepup", project["version"]]


def test_the_demo_shows_each_term_before_and_after(toy_model, tmp_path):
    shown = keepup("demo", "--run", tmp_path, "--model", toy_model, "--set", "stages.epochs=1")
    assert "240 of 240 segments" in shown
    assert (shown.count("  before "), shown.count("  after ")) == (5, 5)
    assert status(tmp_path)["stages"] == 6
