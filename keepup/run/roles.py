"""The roles, each as a process of its own. All but the producer run until they are stopped."""

import logging
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from keepup.run.folder import Run
from keepup.run.inputs import Playback
from keepup.run.shown import Shown
from keepup.run.watched_folder import Watcher
from keepup.server.dashboard import readings
from streams.cutting import Cutter

logger = logging.getLogger(__name__)
POLL = 0.5  # seconds; a record ends the wait at once


def produce(run: Run, playback: Playback) -> None:
    spool = playback.spool(run.settings)
    with run.lock("produce"), run.log() as log:
        feed = playback.feed(log, spool)
        run.remember(log)
        logger.info("producing %d of %d pairs to %s", feed.left, spool.count, run.stream)
        while not feed.done:
            time.sleep(feed.step())


def cut(run: Run, metrics_port: int | None = None) -> None:
    from streams.kafka_log import KafkaLog

    with run.lock("cut"), run.log() as log:
        cutter = Cutter(log, run.settings.rule)
        with _metrics(run, metrics_port, lambda: {"segments_position": cutter.position}):
            run.remember(log)
            logger.info("cutting %s from position %d", run.stream, cutter.position)
            if isinstance(log, KafkaLog):
                from streams import faust_app

                faust_app.run(cutter, log)
            while True:
                log.poll("segments", cutter.position, POLL)
                cutter.catch_up()


def train(run: Run, metrics_port: int | None = None) -> None:
    from keepup.run.models import Materials

    materials = Materials.gather(run)
    with (
        run.lock("train"),
        run.log() as log,
        materials.trainer(run, log) as trainer,
        _metrics(run, metrics_port, lambda: readings.of_progress(trainer.state.progress)),
    ):
        run.remember(log)
        progress = trainer.state.progress
        logger.info("training %s from version %d", run.stream, progress.version)
        while True:
            stages = progress.stages
            trainer.step(POLL)
            if progress.stages > stages:
                message = "stage %d: %d sentences learned, gain %+.2f BLEU so far"
                logger.info(message, progress.stages, progress.learned, progress.scores.gain)


def record(run: Run, metrics_port: int | None = None) -> None:
    from consumers.recorder.consumer import Recorder

    engine = run.engine
    with run.lock("record"), run.log() as log:
        recorder = Recorder(log, engine, run.stream)
        recorder.step()
        with _metrics(run, metrics_port, lambda: readings.of_results(run)):
            run.remember(log)
            logger.info("recording %s", run.stream)
            while True:
                recorder.step(POLL)


def watch(run: Run, folder: Path) -> None:
    """Apart from the server, whose translations would wait for it while it reads a large file."""
    with run.lock("watch"), run.log() as log, run.interpreter(log) as interpreter:
        pair, has_memory = run.settings.languages, bool(run.settings.parts.memory)
        watcher = Watcher(folder, pair, log, interpreter, Shown(run.folder), has_memory)
        logging.getLogger("keepup").setLevel(logging.INFO)
        while True:
            watcher.step()
            time.sleep(POLL)


def _metrics(run: Run, port: int | None, read: readings.Reader) -> AbstractContextManager[None]:
    if port is None:
        return nullcontext()
    from keepup.server.dashboard.ports import metrics_beside  # slow to import

    return metrics_beside(run, port, read)
