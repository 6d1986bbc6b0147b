"""The trainer's checkpoints: a folder each, named after the number of batches done. No torch."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from pydantic import ValidationError

from consumers.errors import RunError
from consumers.files import remove, written_aside
from consumers.state import State

STATE, OPTIMIZER = "state.json", "optimizer.pt"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    state: State

    @property
    def version(self) -> int:
        return self.state.progress.version


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    keep_versions: int = 3
    pinned: tuple[int, ...] = ()

    def latest(self) -> Checkpoint | None:
        return next(filter(None, map(self._open, reversed(self._folders()))), None)

    def all(self) -> list[Checkpoint]:
        """Oldest first."""
        return list(filter(None, map(self._open, self._folders())))

    def save(self, state: State, write: Callable[[Path], None]) -> None:
        """`write` adds the weights and optimiser. Unchanged ones are linked, not written again."""
        previous = self.latest()
        with written_aside(self.folder / f"{state.next_batch:012d}") as aside:
            aside.mkdir()
            if previous and previous.version == state.progress.version:
                for file in previous.folder.iterdir():
                    if file.name != STATE:
                        os.link(file, aside / file.name)
            elif state.progress.version:  # version 0 is the base
                write(aside)
            (aside / STATE).write_text(state.model_dump_json(), "utf-8")
        self._prune()

    def _prune(self) -> None:
        every = self.all()
        stage_ends = sorted({c.version for c in every if c.state.order[1]}, reverse=True)
        kept = {*stage_ends[: self.keep_versions], *self.pinned}
        for checkpoint, following in pairwise(every[:-1]):
            if checkpoint.version in kept and following.version != checkpoint.version:
                remove(checkpoint.folder / OPTIMIZER)
            else:  # renamed first, so that no half-removed checkpoint is ever listed
                checkpoint.folder.rename(self.folder / f".{checkpoint.folder.name}.old")
        for leftover in self.folder.glob(".[0-9]*"):
            remove(leftover)

    def _folders(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]*"))

    def _open(self, folder: Path) -> Checkpoint | None:
        try:
            return Checkpoint(folder, State.model_validate_json((folder / STATE).read_bytes()))
        except FileNotFoundError:  # the trainer pruned it while we looked
            return None
        except ValidationError as error:
            raise RunError(f"{folder}: damaged; remove it to go on from the one before") from error
