"""Runs in a replay's own process, before it starts."""

from consumers.learner.consumer import TrainerConsumer
from keepup.server.dashboard import page
from tests.support.commands import PATIENCE, until


def hold_halfway(go_on):
    """The trainer waits at 40 sentences until that file exists, and the page for a slow browser."""
    step = TrainerConsumer.step

    def held(trainer):
        if trainer.state.progress.learned == 40:
            until(go_on.exists)
        return step(trainer)

    TrainerConsumer.step, page.ASKS_EVERY = held, PATIENCE
