"""`keepup serve`: every check first, then the server, with the other roles as its children."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

lazy import torch

from consumers.errors import RunError
from consumers.recorder.consumer import Recorder
from keepup.run import erasure, supervisor
from keepup.run.folder import Run
from keepup.run.glossary import GlossaryFile
from keepup.run.roles import Sources
from keepup.server.app import FAILURES, build
from keepup.server.listen import answering, bound
from keepup.server.quiet import QuietSpell
from keepup.server.service import Service
from keepup.server.settings import Web
from keepup.server.streams import Streams
from streams.cutting import Cutter
from streams.log import Log
lazy from keepup.run.models import Materials, share_bases

logger = logging.getLogger(__name__)
CHILD_ROLES = ("cut", "train", "record", "watch")
NICENESS = 10  # of the trainer: people wait for translations, and nobody waits for a stage
CHORES_EVERY = 0.5  # seconds


def serve(
    runs: Sequence[Run],
    web: Web,
    port: int,
    sources: Sources,
    glossaries: Sequence[tuple[str, Path]] = (),
) -> None:
    """Runs until it is stopped. `glossaries` are files, each with its stream's name."""
    by_name = {run.stream: run for run in runs}
    if len(by_name) < len(runs):
        raise RunError("--run: two of these streams have the same name")
    for _, folder in sources.folders:
        if not folder.is_dir():
            raise RunError(f"--watch {folder}: no such folder")
    _check_consulting(sources.consulted, by_name)
    files = [(name, GlossaryFile(by_name[name], file)) for name, file in glossaries]
    sys.setswitchinterval(0.001)  # an edit crosses threads several times, and waits at each
    streams = Streams([Service(run) for run in runs])
    app = build(streams, web)
    with bound(web, port) as listener, ExitStack() as stack:
        logs = {run.stream: stack.enter_context(_prepared(run)) for run in runs}
        chores: list[Callable[[], object]] = [
            partial(file.step, logs[name]) for name, file in files
        ]
        for chore in chores:
            chore()
        _share_the_machine(runs)
        children = supervisor.Children(runs, {"watch": sources}, NICENESS)
        stack.callback(children.stop)
        for service in streams.services:
            run, log = service.run, logs[service.name]
            stack.enter_context(service.running())
            chores.append(QuietSpell(log, web.quiet).step)
            if not run.settings.kafka:
                interpreter = stack.enter_context(run.interpreter(log))
                chores.append(partial(erasure.step, run, log, interpreter))
        address = stack.enter_context(answering(app, web, listener))
        for run in runs:
            logger.info("serving %s (%s) at %s/", run.settings.pair, run.stream, address)
        logger.info("the dashboard is at %s/dashboard", address)
        failures = [""] * len(chores)
        while True:
            streams.stopped_roles = children.revive()
            failures = [*map(_attempt, chores, failures, strict=True)]
            time.sleep(CHORES_EVERY)


def _check_consulting(consulted: Sequence[tuple[str, str]], runs: dict[str, Run]) -> None:
    for name, other in consulted:
        if other not in runs or runs[name].settings.pair != runs[other].settings.pair:
            raise RunError(f"--consult {name}={other}: name a served stream of the same pair")
        if other in dict(consulted):
            raise RunError(
                f"--consult: {other} consults a stream itself, and so can't be consulted"
            )


def _share_the_machine(runs: Sequence[Run]) -> None:
    share_bases(runs)
    # Half, since threads that share a core with the trainer's hold each other up at every step.
    torch.set_num_threads(max(1, torch.get_num_threads() // 2))


@contextmanager
def _prepared(run: Run) -> Iterator[Log]:
    """Refuses what a role would refuse, before there are children to do so one by one."""
    engine = run.engine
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


def _attempt(chore: Callable[[], object], last_failure: str) -> str:
    """A full disk does not stop translation. Gives the failure, which is told only once."""
    try:
        chore()
    except FAILURES as error:
        if str(error) != last_failure:
            logger.warning("%s; trying again", error)
        return str(error)
    return ""
