"""The trainer's checkpoints: a folder each, named after the number of batches done. No torch."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from consumers.errors import RunError
from consumers.files import remove, written_aside
from consumers.learner.state import State
from streams.evaluations import Progress
from streams.interpreter import Interpreter
from streams.log import TOPICS, Log
from trainer.learning.state import LearnerState, LearnerStates

logger = logging.getLogger(__name__)
STATE, OPTIMIZER = "state.json", "optimizer.pt"
# Of the running time, at most. A stage's version is worth more: a user may return to it.
SHARE, SHARE_WITHIN_A_STAGE = 0.1, 0.02
PERIODS = {"%Y %j": 3, "%G %V": 4}  # days and weeks whose last version is kept


class Damaged(RunError):
    def __init__(self, file: Path) -> None:
        super().__init__(
            f"{file}: missing or damaged; `replay` or `serve` makes it again from the log"
        )
        self.file = file


class Allowance:
    """The time that saving may take."""

    def __init__(self) -> None:
        self._started, self._spent, self._last = time.monotonic(), 0.0, 0.0

    def covers_a_save(self, within_a_stage: bool) -> bool:
        share = SHARE_WITHIN_A_STAGE if within_a_stage else SHARE
        return self._spent + self._last <= share * (time.monotonic() - self._started)

    @contextmanager
    def spending(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._last = time.monotonic() - started
        self._spent += self._last


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    state: State

    @property
    def version(self) -> int:
        return self.state.progress.version

    @property
    def base(self) -> str | None:
        return self.state.learner.now.base

    @property
    def made_at(self) -> int:
        """The position of its version."""
        return self.state.learner.at_version.position

    @property
    def reached(self) -> tuple[int, int, int]:
        """Its position in each topic."""
        return self.state.progress.position, self.state.next_batch, self.state.published

    @property
    def made_by_a_stage(self) -> bool:
        return self.state.order[1] or not self.state.settings["online"]


class Choice(NamedTuple):
    """What serves: a checkpoint as it was written or when its version was made, or the base."""

    checkpoint: Checkpoint | None
    at_version: bool
    progress: Progress = Progress()  # the trainer's
    returns: int = 0  # roll-backs and unlearnings in the log so far

    @property
    def name(self) -> tuple[Path | None, int, int]:
        folder = self.checkpoint.folder if self.checkpoint else None
        return folder, self.progress.position, self.returns

    @property
    def weights(self) -> str | None:
        return self.checkpoint.state.weights if self.checkpoint else None

    @property
    def state(self) -> LearnerState:
        states = self.checkpoint.state.learner if self.checkpoint else LearnerStates()
        return states.at_version if self.at_version else states.now


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    keep_versions: int = 3
    pinned: tuple[int, ...] = ()
    ahead: set[Path] = field(default_factory=set)  # of the log, and so passed over

    def pass_over_ahead(self, log: Log) -> None:
        """In a folder that was copied while it ran, some may hold what its log does not."""
        while (latest := self.latest()) and any(
            reached > log.end(topic) for topic, reached in zip(TOPICS, latest.reached, strict=True)
        ):
            logger.warning("%s is ahead of this folder's log, and is not used", latest.folder)
            self.ahead.add(latest.folder)

    def discard(self, *folders: Path) -> None:
        """And those that are ahead, before the log grows past them."""
        for folder in (*folders, *self.ahead):  # renamed first, so that none is listed half removed
            folder.rename(self.folder / f".{folder.name}.old")
        self.ahead.clear()
        for leftover in self.folder.glob(".[0-9]*"):
            remove(leftover)

    def latest(self, known: Checkpoint | None = None) -> Checkpoint | None:
        """If it is still the `known` one, that takes no reading to see."""
        folders = self._folders()
        if known and folders[-1:] == [known.folder]:
            return known
        return next(filter(None, map(self._open, reversed(folders))), None)

    def serving(self, latest: Checkpoint | None, interpreter: Interpreter) -> Choice:
        """The `latest`, unless the log has a return that the trainer has not reached."""
        progress = latest.state.progress if latest else Progress()
        count = len(interpreter.returns(0))
        if not (pending := interpreter.returns(progress.position)):
            return Choice(latest, False, progress, count)
        # In a rebuild its version may be yet to come. Earlier weights have seen nothing undone.
        kept = [c for c in self.all() if 0 < c.version <= pending[-1]]
        nearest = max(reversed(kept), key=lambda c: c.version, default=None)
        return Choice(nearest, True, progress, count)

    def positions(self) -> dict[int, int]:
        """In the log, of each kept version."""
        return {c.version: c.made_at for c in self.all()}

    def all(self) -> list[Checkpoint]:
        """Oldest first."""
        return list(filter(None, map(self._open, self._folders())))

    def versions(self) -> list[int]:
        return sorted({0, *(checkpoint.version for checkpoint in self.all())})

    def of_version(self, version: int, option: str = "--version") -> Checkpoint | None:
        """None for version 0, which is the base with nothing learned."""
        found = next((c for c in reversed(self.all()) if c.version == version), None)
        if version and not found:
            kept = ", ".join(map(str, self.versions()))
            raise RunError(f"{option} {version} is not kept; these are: {kept}")
        return found if version else None

    def save(self, state: State, write: Callable[[Checkpoint, list[Checkpoint]], None]) -> None:
        """`write` adds the tensors. It is told of the earlier checkpoints."""
        with written_aside(self.folder / f"{state.next_batch:012d}") as aside:
            aside.mkdir()
            write(Checkpoint(aside, state), self.all()[-1:])
            (aside / STATE).write_text(state.model_dump_json(), "utf-8")

    def prune(self, wanted: Iterable[int]) -> None:
        every = self.all()
        ends = sorted(
            (c for c in every if c.version and c.made_by_a_stage), key=lambda c: c.version
        )
        # Many versions may differ only in their memory, and must not push out earlier weights.
        by_weights = {c.state.progress.weights_sha256: c.version for c in ends}
        kept = {*wanted, *self.pinned}
        for versions in {c.version for c in ends}, by_weights.values():
            kept.update(sorted(versions, reverse=True)[: self.keep_versions])
        # Versions thin out with age, so that one from before a fault that is found late exists.
        for period, most in PERIODS.items() if self.keep_versions else ():
            last_of = {f"{c.state.progress.wall_time:{period}}": c.version for c in ends}
            kept.update(sorted(last_of.values())[-most:])
        for checkpoint, following in pairwise(every[:-1]):
            if checkpoint.version in kept and following.version != checkpoint.version:
                remove(checkpoint.folder / OPTIMIZER)
            else:
                self.discard(checkpoint.folder)

    def drop_unlearned(self, interpreter: Interpreter) -> None:
        """Once the trainer has saved a checkpoint after the command."""
        every = self.all()
        reached = every[-1].state.progress.position if every else 0
        self.discard(
            *(c.folder for c in every if interpreter.is_unlearned(c.version, c.made_at, reached))
        )

    def _folders(self) -> list[Path]:
        return sorted({*self.folder.glob("[0-9]*")} - self.ahead)

    def _open(self, folder: Path) -> Checkpoint | None:
        try:
            return Checkpoint(folder, State.model_validate_json((folder / STATE).read_bytes()))
        except FileNotFoundError:  # the trainer pruned it while we looked
            return None
        except ValidationError as error:
            raise RunError(
                f"{folder / STATE}: damaged; remove its folder to go on from the one before"
            ) from error
