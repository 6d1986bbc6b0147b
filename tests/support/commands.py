"""The command line in real processes, forked from one that has done the slow imports."""

import gc
import importlib
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PATIENCE = float(os.environ.get("TEST_PATIENCE", 120))  # seconds
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["torch._dynamo", "keepup.run.models", "keepup.run.replay", "keepup.cli", "alembic.command"]
)


@dataclass
class Ended:
    code: int
    out: str
    err: str

    def refusal(self):
        """The one line of a command that was turned down."""
        assert self.code == 2, self.err
        assert len(self.err.splitlines()) == 1, self.err
        return self.err


class Process:
    def __init__(self, *arguments, stdin="", env=None, before=None):
        """`before` runs in the new process first."""
        self._scratch = tempfile.TemporaryDirectory()
        self._files = [Path(self._scratch.name, name) for name in ("in", "out", "err")]
        for file, content in zip(self._files, (stdin, "", ""), strict=True):
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        work = ([str(argument) for argument in arguments], self._files, env or {}, before)
        self._process = _FORKS.Process(target=_main, args=work)
        self._process.start()

    @property
    def err(self):
        return self._files[2].read_text()

    @property
    def running(self):
        return self._process.is_alive()

    def wait(self, timeout=PATIENCE):
        self._process.join(timeout)
        late = self.running
        self._process.kill()
        assert not late, f"still running after {timeout} s:\n{self.err}"
        return Ended(self._process.exitcode, self._files[1].read_text(), self.err)

    def end(self, how=signal.SIGTERM):
        if self.running:
            os.kill(self._process.pid, how)
        return self.wait(30)


def _main(arguments, files, env, before):
    from keepup import cli

    gc.freeze()  # or the first collection copies all that was imported before the fork

    for descriptor, file in enumerate(files):
        os.dup2(os.open(file, os.O_RDWR), descriptor)
    sys.stdin = os.fdopen(0)
    os.environ.update(env)
    if before:
        before()
    cli.main(arguments)


def die_at(module, name):
    """For `before`: the command is killed where it would call this function."""
    setattr(importlib.import_module(module), name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))


def attempt(*arguments, **options):
    return Process(*arguments, **options).wait()


def keepup(*arguments, **options):
    ended = attempt(*arguments, **options)
    assert ended.code == 0, ended.err
    return ended.out


def status(run, *arguments):
    found = json.loads(keepup("status", "--run", run, "--json", *arguments))
    assert found.pop("disk_bytes") > 0  # it varies with SQLite's journals
    return found


def outputs(run, *arguments):
    lines = keepup("export", "--run", run, "--outputs", "-", *arguments).splitlines()
    return [json.loads(line) for line in lines]


def result(run, *arguments):
    """All that must be equal between two runs of the same input and settings."""
    now = status(run, *arguments)
    keys = ("segments", "learned", "version", "weights_sha256", "scores", "new_scores", "stages")
    return {key: now[key] for key in keys} | {"outputs": outputs(run, *arguments)}


def until(condition, timeout=PATIENCE):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value
