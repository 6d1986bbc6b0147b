"""`keepup serve`: every check first, then the server, with the other roles as its children."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from consumers.errors import RunError
from consumers.recorder.consumer import Recorder
from keepup.run import supervisor
from keepup.run.folder import Run
from keepup.run.glossary import GlossaryFile
from keepup.server.app import FAILURES, build
from keepup.server.dashboard import page
from keepup.server.listen import answering, bound
from keepup.server.quiet import QuietSpell
from keepup.server.service import Service
from keepup.server.settings import Web
from streams.cutting import Cutter
from streams.log import Log

logger = logging.getLogger(__name__)
CHILD_ROLES = ("cut", "train", "record", "watch")
NICENESS = 10  # of the trainer: people wait for translations, and nobody waits for a stage
CHORES_EVERY = 0.5  # seconds


def serve(
    run: Run, web: Web, port: int, watched: Path | None, glossary: Path | None = None
) -> None:
    """Runs until it is stopped."""
    if watched and not watched.is_dir():
        raise RunError(f"--watch {watched}: no such folder")
    terms = glossary and GlossaryFile(run, glossary)
    sys.setswitchinterval(0.001)  # an edit crosses threads several times, and waits at each
    service = Service(run)
    app = build(service, web)
    with bound(web, port) as listener, _prepared(run) as log, ExitStack() as stack:
        if terms:
            terms.step(log)
        children = supervisor.Children(run, {"watch": watched}, NICENESS)
        stack.callback(children.stop)
        stack.enter_context(service.running())
        quiet = QuietSpell(log, web.quiet)
        app.include_router(page.router(run), include_in_schema=False)
        address = stack.enter_context(answering(app, listener))
        hint = "?token=TOKEN" if web.token else ""
        logger.info("serving %s at %s/%s", run.settings.pair, address, hint)
        logger.info("the dashboard is at %s/dashboard%s", address, hint)
        failure = unread = ""
        while True:
            service.stopped_roles = children.revive()
            failure = _attempt(quiet.step, failure)
            if terms:
                unread = _attempt(lambda: terms.step(log), unread)
            time.sleep(CHORES_EVERY)


@contextmanager
def _prepared(run: Run) -> Iterator[Log]:
    """Refuses what a role would refuse, before there are children to do so one by one."""
    engine = run.engine
    from keepup.run.models import (
        Materials,  # after the quick checks, which should not wait for torch
    )

    materials = Materials.gather(run)
    with run.lock("serve"), run.log() as log:
        with run.lock("replay"):  # whose roles, unlike orphans, are not worth waiting for
            _await_orphans(run)
        with run.lock(*CHILD_ROLES):
            Cutter(log, run.settings.rule)
            Recorder(log, engine, run.stream).step()
            with materials.trainer(run, log):
                run.remember(log)
        del materials  # the trainer's own process loads the models again
        yield log


def _await_orphans(run: Run) -> None:
    """A killed server's children end by themselves, which on a busy machine takes a while."""
    deadline = time.monotonic() + supervisor.STOP_WITHIN
    while time.monotonic() < deadline:
        with suppress(RunError), run.lock(*CHILD_ROLES):
            return
        time.sleep(0.05)


def _attempt(chore: Callable[[], None], last_failure: str) -> str:
    """A full disk does not stop translation. Gives the failure, which is told only once."""
    try:
        chore()
    except FAILURES as error:
        if str(error) != last_failure:
            logger.warning("%s; trying again", error)
        return str(error)
    return ""
