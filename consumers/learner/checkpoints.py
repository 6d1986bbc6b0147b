"""The trainer's checkpoints: a folder each, named after the number of batches done. No torch."""

import time
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from pydantic import ValidationError

from consumers.errors import RunError
from consumers.files import remove, written_aside
from consumers.learner.state import State

STATE, OPTIMIZER = "state.json", "optimizer.pt"
# Of the running time, at most. A stage's version is worth more: a user may return to it.
SHARE, SHARE_WITHIN_A_STAGE = 0.1, 0.02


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
    def has_weights(self) -> bool:
        """If not, they are the base's."""
        return any(self.folder.glob("*.safetensors"))

    @property
    def made_by_a_stage(self) -> bool:
        return self.state.order[1] or not self.state.claim.settings["online"]


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    keep_versions: int = 3
    pinned: tuple[int, ...] = ()

    def latest(self) -> Checkpoint | None:
        return next(filter(None, map(self._open, reversed(self._folders()))), None)

    def after(self, known: Checkpoint | None) -> Checkpoint | None:
        """The latest, unless it is `known`; which takes no reading to see."""
        return None if known and self._folders()[-1:] == [known.folder] else self.latest()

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

    def save(
        self, state: State, write: Callable[[Path, Path | None], None], wanted: Set[int]
    ) -> None:
        """`write` adds the tensors. It is told of an earlier folder that has the same weights."""
        earlier = self.all()
        digest = state.progress.weights_sha256
        same = [c.folder for c in earlier[-1:] if c.state.progress.weights_sha256 == digest]
        folder = self.folder / f"{state.next_batch:012d}"
        with written_aside(folder) as aside:
            aside.mkdir()
            write(aside, next(iter(same), None))
            (aside / STATE).write_text(state.model_dump_json(), "utf-8")
        self._prune([*earlier, Checkpoint(folder, state)], wanted)

    def _prune(self, every: list[Checkpoint], wanted: Set[int]) -> None:
        ends = sorted(
            (c for c in every if c.version and c.made_by_a_stage), key=lambda c: c.version
        )
        # Many versions may differ only in their memory, and must not push out earlier weights.
        by_weights = {c.state.progress.weights_sha256: c.version for c in ends}
        kept = {*wanted}
        for versions in {c.version for c in ends}, by_weights.values():
            kept.update(sorted(versions, reverse=True)[: self.keep_versions])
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
