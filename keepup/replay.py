"""A replay: every check first, then the four roles, in this process or under a supervisor."""

import time

from consumers.recorder import Recorder
from keepup import supervisor
from keepup.display import progress_bar
from keepup.inputs import Playback
from keepup.run import ROLES, Run
from keepup.status import segments_in
from streams.cutting import Cutter


def replay(run: Run, playback: Playback | None) -> None:
    """Returns once the input is learned, saved and recorded. Without input, it finishes the log."""
    spool, engine = playback and playback.spool(run.settings), run.engine
    from keepup.models import Materials  # after the input, whose faults should not wait for torch

    materials = Materials.gather(run)
    with run.lock("replay"), run.log() as log:
        with run.lock(*ROLES):
            feed = playback.feed(log, spool) if playback and spool else None
            cutter, recorder = Cutter(log, run.settings.rule), Recorder(log, engine, run.stream)
            recorder.step()
            with materials.trainer(run, log) as trainer:
                run.remember(log)
                progress = trainer.state.progress
                total = segments_in(log, progress) + (feed.left if feed else 0)
                if not run.settings.kafka:
                    with progress_bar(total, progress) as trainer.on_progress:
                        busy = True
                        while busy or (feed and not feed.done):
                            wait = feed.step() if feed else 0
                            cutter.catch_up()
                            busy = trainer.step()
                            recorder.catch_up()
                            time.sleep(0 if busy else min(wait, 1))
                    trainer.checkpoint(required=True)
                    recorder.catch_up()
                    return
            if feed is None:
                cutter.catch_up()
        del materials, trainer  # the trainer's own process loads the models again
        with progress_bar(total, progress) as show:
            supervisor.supervise(run, log, playback, show)
