"""The roles, each as a process of its own, in which a server's streams take turns.

All but the producer run until they are stopped.
"""

import logging
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from keepup.run.consulting import Follower
from keepup.run.folder import Run
from keepup.run.inputs import Playback
from keepup.run.shown import Shown
from keepup.run.watched_folder import Watcher
from keepup.server.dashboard import readings
from streams.cutting import Cutter
from streams.log import Log
lazy from consumers.learner.consumer import TrainerConsumer
lazy from consumers.recorder.consumer import Recorder
lazy from keepup.run.models import Materials
lazy from keepup.server.dashboard.ports import metrics_beside
lazy from streams import faust_app
lazy from streams.kafka_log import KafkaLog

logger = logging.getLogger(__name__)
POLL = 0.5  # seconds; a record ends the wait at once


@dataclass(frozen=True)
class Sources:
    """What a server's streams read, each by its name."""

    folders: Sequence[tuple[str, Path]] = ()
    consulted: Sequence[tuple[str, str]] = ()

    def __bool__(self) -> bool:
        return bool(self.folders or self.consulted)


def produce(runs: Sequence[Run], playback: Playback) -> None:
    (run,) = runs
    spool = playback.spool(run.settings)
    with run.lock("produce"), run.log() as log:
        feed = playback.feed(log, spool)
        run.remember(log)
        logger.info("producing %d of %d pairs to %s", feed.left, spool.count, run.stream)
        while not feed.done:
            time.sleep(feed.step())


def cut(runs: Sequence[Run], metrics_port: int | None = None) -> None:
    def step(cutter: Cutter, timeout: float) -> bool:
        busy = bool(cutter.log.poll("segments", cutter.position, timeout))
        cutter.catch_up()
        return busy

    with ExitStack() as stack:
        cutters = [Cutter(_log(stack, run, "cut"), run.settings.rule) for run in runs]
        first = cutters[0]
        stack.enter_context(
            _metrics(runs[0], metrics_port, lambda: {"segments_position": first.position})
        )
        for run, cutter in zip(runs, cutters, strict=True):
            run.remember(cutter.log)
            logger.info("cutting %s from position %d", run.stream, cutter.position)
        # A Faust app takes a whole process, and Faust is installed only on Linux.
        if isinstance(first.log, KafkaLog) and len(runs) == 1 and sys.platform == "linux":
            faust_app.run(first, first.log)
        _take_turns([partial(step, cutter) for cutter in cutters])


def train(runs: Sequence[Run], metrics_port: int | None = None) -> None:
    def step(trainer: TrainerConsumer, timeout: float) -> bool:
        progress = trainer.state.progress
        stages, busy = progress.stages, trainer.step(timeout)
        if progress.stages > stages:
            message = "stage %d: %d sentences learned, gain %+.2f BLEU so far"
            logger.info(message, progress.stages, progress.learned, progress.scores.gain or 0)
        return busy

    with ExitStack() as stack:
        trainers = [
            stack.enter_context(Materials.gather(run).trainer(run, _log(stack, run, "train")))
            for run in runs
        ]
        read = partial(readings.of_progress, trainers[0].state.progress)
        stack.enter_context(_metrics(runs[0], metrics_port, read))
        for run, trainer in zip(runs, trainers, strict=True):
            run.remember(trainer.log)
            logger.info("training %s from version %d", run.stream, trainer.state.progress.version)
        _take_turns([partial(step, trainer) for trainer in trainers])


def record(runs: Sequence[Run], metrics_port: int | None = None) -> None:
    engines = [run.engine for run in runs]
    with ExitStack() as stack:
        recorders = []
        for run, engine in zip(runs, engines, strict=True):
            recorders.append(Recorder(_log(stack, run, "record"), engine, run.stream))
            recorders[-1].step()
        stack.enter_context(_metrics(runs[0], metrics_port, partial(readings.of_results, runs[0])))
        for run, recorder in zip(runs, recorders, strict=True):
            run.remember(recorder.log)
            logger.info("recording %s", run.stream)
        _take_turns([recorder.step for recorder in recorders])


def watch(runs: Sequence[Run], sources: Sources) -> None:
    """Apart from the server, whose translations would wait for it while it reads a large file."""
    with ExitStack() as stack:
        streams = {}
        for run in runs:
            log = _log(stack, run, "watch")
            streams[run.stream] = run, log, stack.enter_context(run.interpreter(log))
        readers: list[Watcher | Follower] = [
            Follower(*streams[name], *streams[other]) for name, other in sources.consulted
        ]
        for name, folder in sources.folders:
            run, log, interpreter = streams[name]
            has_memory = bool(run.current_settings(interpreter).parts.memory)
            pair, shown = run.settings.languages, Shown(run.folder)
            readers.append(Watcher(folder, pair, log, interpreter, shown, has_memory))
        logging.getLogger("keepup").setLevel(logging.INFO)
        while True:
            for reader in readers:
                reader.step()
            time.sleep(POLL)


def _log(stack: ExitStack, run: Run, role: str) -> Log:
    stack.enter_context(run.lock(role))
    return stack.enter_context(run.log())


def _take_turns(steps: Sequence[Callable[[float], bool]]) -> None:
    """Each step is one stream's, may wait so long for a record, and says whether one came."""
    timeout = POLL if len(steps) == 1 else 0
    while True:
        busy = [step(timeout) for step in steps]
        time.sleep(0 if any(busy) else POLL - timeout)


def _metrics(run: Run, port: int | None, read: readings.Reader) -> AbstractContextManager[None]:
    if port is None:
        return nullcontext()
    return metrics_beside(run, port, read)
