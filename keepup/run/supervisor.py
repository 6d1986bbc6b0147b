"""Roles as child processes, restarted if they are killed: for a replay on Kafka, and a server."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

from consumers.errors import RunError
from keepup.run import process, roles
from keepup.run.folder import ROLES, Run
from keepup.run.inputs import Playback
from keepup.run.settings import Values
from producers.replay import end_of_replay
from streams.cutting import last_batch
from streams.evaluations import Progress
from streams.log import Log

logger = logging.getLogger(__name__)
STOP_WITHIN = 20  # seconds; a role stuck longer is killed, which is as safe
MOST_RESTARTS = 5  # in a minute, for one role
ORPHAN_ENDS_WITHIN = 1  # seconds; its locks keep the next start waiting
LONGEST_REST = 60  # seconds before a server starts a failing role again


def supervise(
    run: Run, log: Log, playback: Playback | None, show: Callable[[Progress, float], None]
) -> None:
    """Returns once the input is learned, saved and recorded."""
    last = last_batch(log)
    # How far the trainer must get. Live senders may go on adding beyond it.
    goal = None if playback else last.end if last else 0
    children = Children([run], {"produce": playback})
    try:
        while True:
            children.tend()
            if goal is None and children.input_is_sent:
                goal = end_of_replay(log)
            with suppress(RunError):  # the database is away, and the recorder says so
                recorded, progress = run.results.progress()
                show(progress, 0)
                if goal is not None and progress.position >= goal:
                    saved = run.checkpoints.latest()
                    position = saved.state.progress.position if saved else 0
                    if position >= goal and recorded >= log.end("evaluations"):
                        return
            time.sleep(0.2)
    finally:
        children.stop()


class Children:
    def __init__(
        self,
        runs: Sequence[Run],
        sources: dict[str, Playback | roles.Sources | None],
        niceness: int = 0,
    ) -> None:
        """`sources` are the roles that feed the log, with what each reads, if anything.

        `niceness` lowers the priority of those that work at length.
        """
        self.folders, self._niceness = [run.folder for run in runs], niceness
        self._roles: dict[str, tuple] = {role: () for role in ROLES if role != "produce"}
        self._roles |= {role: (read,) for role, read in sources.items() if read}
        # The children use the run's own copies of these.
        copied = "model", "loading", "tests"
        self.given = {key: value for key, value in runs[0].given.items() if key not in copied}
        self._starts: dict[str, list[float]] = {role: [] for role in self._roles}
        self._running = {role: self._start(role) for role in self._roles}

    @property
    def input_is_sent(self) -> bool:
        return "produce" not in self._running

    def tend(self) -> None:
        for role, child in list(self._running.items()):
            if child.exitcode is None:
                continue
            if child.exitcode == 0 and role == "produce":
                del self._running[role]
            elif child.exitcode == process.REFUSED:
                raise SystemExit(process.REFUSED)  # it has said why
            elif sum(at > time.monotonic() - 60 for at in self._starts[role]) > MOST_RESTARTS:
                raise RunError(f"{role} keeps ending (last with {child.exitcode}); giving up")
            else:
                logger.warning("%s ended with %d; starting it again", role, child.exitcode)
                self._running[role] = self._start(role)

    def revive(self) -> list[str]:
        """Like `tend`, but never gives up, since a full disk may be cleared. Says who is down."""
        now, down = time.monotonic(), []
        for role, child in self._running.items():
            if child.exitcode is not None:
                starts = self._starts[role]
                lately = sum(at > now - 10 * LONGEST_REST for at in starts)
                if now - starts[-1] < min(2**lately, LONGEST_REST):
                    down.append(role)
                else:
                    logger.warning("%s ended with %d; starting it again", role, child.exitcode)
                    self._running[role] = self._start(role)
        return down

    def stop(self) -> None:
        for child in self._running.values():
            child.terminate()
        for child in self._running.values():
            child.join(STOP_WITHIN)
            child.kill()

    def _start(self, role: str) -> BaseProcess:
        self._starts[role].append(time.monotonic())
        # Settings reach the child through a pipe, so that no password shows in `ps`.
        niceness = self._niceness if role in ("train", "watch") else 0
        arguments = (role, self.folders, self.given, self._roles[role], niceness)
        child = multiprocessing.get_context("spawn").Process(target=_child, args=arguments)
        child.start()
        return child


def _child(role: str, folders: list[Path], given: Values, reads: tuple, niceness: int) -> None:
    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(ORPHAN_ENDS_WITHIN)
        os._exit(1)

    if hasattr(os, "nice"):  # Windows has none
        os.nice(niceness)
    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too; the parent stops us
    # A producer that is stopped has not finished, and must not look as if it had.
    with process.guarded(logging.WARNING, on_sigterm=128 + signal.SIGTERM):
        getattr(roles, role)([Run(folder, given) for folder in folders], *reads)
