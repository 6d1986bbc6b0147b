"""A run that is killed, or out of disk, and given the same command ends as an unbroken one."""

import os
import pkgutil
import resource
import signal
from functools import partial

import pytest

from consumers.learner import checkpoints
from tests.support import toy
from tests.support.commands import attempt, keepup, outputs, result

# Each step of the commit order, and the other roles' writes: a function, and which call of it.
STEPS = {
    "before the segments": ("streams.sqlite_log:SqliteLog", "append", 2),
    "before the base is kept": ("trainer.formats:native", "save", 1),
    "before the batches": ("streams.cutting:Cutter", "publish", 1),
    "between scoring and learning": ("trainer.learning.updates:Updater", "_prepare", 3),
    "within an update": ("trainer.learning.updates:Updater", "_step", 12),
    "before a stage's report": ("consumers.learner:reports", "stage_report", 2),
    "between tests": ("consumers.learner:reports", "run_test", 3),
    "within interpreting": ("streams.interpreter:Interpreter", "_pair", 20),
    "before the weights": ("consumers.learner.checkpoints:Checkpoints", "save", 2),
    "before the rename": ("consumers:files", "_sync", 17),
    "before pruning": ("consumers.learner.checkpoints:Checkpoints", "prune", 3),
    "within recording": ("consumers.recorder.consumer:Recorder", "_record", 3),
}
STRATEGIES = {
    "stages": ["--strategy=stages"],
    "online": ["--strategy=online"],
    "hybrid": ["--set=gate.fewest=2", "--set=memory.update=6", "--set=delay=3"],
}


def checkpoint_always():
    checkpoints.SHARE = checkpoints.SHARE_WITHIN_A_STAGE = 1e9


def die_at(owner, name, call):
    owner, calls = pkgutil.resolve_name(owner), []
    real = getattr(owner, name)

    def fatal(*args, **kwargs):
        calls.append(None)
        if len(calls) == call:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*args, **kwargs)

    setattr(owner, name, fatal)
    checkpoint_always()


def limit_files_to(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)  # so that the write fails, as on a full disk
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.fixture(scope="module", params=list(STRATEGIES))
def unbroken(request, toy_options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    stream = toy.write(folder / "stream.tsv", toy.pairs(45))
    test = toy.write(folder / "test.tsv", toy.pairs(10, seed=5))
    command = ["replay", stream, *toy_options, *STRATEGIES[request.param], "--stage", 12]
    command += ["--test", f"held={test}", "--set=test_every=1", "--set=dashboard.enabled=false"]
    keepup(*command, "--run", folder / "run")
    return command, result(folder / "run"), outputs(folder / "run", "--test", "held")


@pytest.mark.parametrize("step", STEPS)
def test_kill_9(step, unbroken, tmp_path):
    command, expected, tested = unbroken
    killed = attempt(*command, "--run", tmp_path, before=partial(die_at, *STEPS[step]))
    assert killed.code == -signal.SIGKILL
    keepup(*command, "--run", tmp_path)
    assert result(tmp_path) == expected
    assert outputs(tmp_path, "--test", "held") == tested


def test_a_full_disk_is_one_line_and_loses_nothing(unbroken, tmp_path):
    command, expected, _ = unbroken
    for size in (3_000, 20_000, 60_000, 300_000, 1_000_000):  # each stops another write
        attempt(*command, "--run", tmp_path, before=partial(limit_files_to, size)).refusal()
    keepup(*command, "--run", tmp_path)
    assert result(tmp_path) == expected
