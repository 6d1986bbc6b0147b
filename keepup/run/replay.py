"""A replay: every check first, then the four roles, in this process or under a supervisor."""

import time
from collections.abc import Callable
from pathlib import Path

from consumers.recorder.consumer import Recorder
from keepup.cli.display import progress_bar
from keepup.run import supervisor
from keepup.run.folder import ROLES, Run
from keepup.run.glossary import GlossaryFile
from keepup.run.inputs import Playback
from keepup.run.status import segments_in
from keepup.server.dashboard.ports import page_beside
from streams.cutting import Cutter
from streams.evaluations import Progress
lazy from keepup.run.models import Materials

RECORD_EVERY = 2  # seconds, while the trainer is within a batch
Show = Callable[[Progress, float], None]


def replay(run: Run, playback: Playback | None, glossary: Path | None = None) -> None:
    """Returns once the input is learned, saved and recorded. Without input, it finishes the log."""
    spool, engine = playback and playback.spool(run.settings), run.engine
    terms = glossary and GlossaryFile(run, glossary)
    materials = Materials.gather(run)
    with run.lock("replay"), run.log() as log:
        with run.lock(*ROLES):
            feed = playback.feed(log, spool) if playback and spool else None
            cutter, recorder = Cutter(log, run.settings.rule), Recorder(log, engine, run.stream)
            recorder.step()
            with materials.trainer(run, log) as trainer:
                run.remember(log)
                if terms:
                    terms.step(log)
                progress = trainer.state.progress
                total = segments_in(trainer.interpreter, progress) + (feed.left if feed else 0)
                if not run.settings.kafka:
                    with page_beside(run), progress_bar(total, progress) as show:
                        trainer.on_progress, busy = _recording(recorder, show), True
                        while busy or (feed and not feed.done):
                            wait = feed.step() if feed else 0
                            cutter.catch_up()
                            recorder.catch_up()
                            busy = trainer.step()
                            time.sleep(0 if busy else min(wait, 1))
                        trainer.checkpoint(required=True)
                        recorder.catch_up()
                    return
            if feed is None:
                cutter.catch_up()
        del materials, trainer  # the trainer's own process loads the models again
        with page_beside(run), progress_bar(total, progress) as show:
            supervisor.supervise(run, log, playback, show)


def _recording(recorder: Recorder, show: Show) -> Show:
    """So that a stage's scores are on the page while it is still being learned."""
    due = 0.0

    def show_and_record(progress: Progress, in_hand: float) -> None:
        nonlocal due
        show(progress, in_hand)
        if time.monotonic() >= due:
            recorder.catch_up()
            due = time.monotonic() + RECORD_EVERY

    return show_and_record
