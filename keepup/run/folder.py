"""The run folder: what it holds, and the log and database that it belongs with."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
lazy from sqlalchemy import Engine

from consumers.errors import RunError
from consumers.files import written_aside
from consumers.learner.checkpoints import Checkpoints
from keepup.run.settings import Settings, Values, merged, resumed, validated
from streams.connection import Connection
from streams.evaluations import Progress
from streams.interpreter import Interpreter
from streams.log import Log
from streams.sqlite import Derived
from streams.sqlite_log import SqliteLog
lazy from consumers.recorder import database
lazy from consumers.recorder.queries import Results
lazy from keepup.run import upgrade
lazy from streams.kafka_log import KafkaLog

FORMAT = 2
_OWN = r"(log|results|memory|keys|shown)\.sqlite(-\w+)?|(run|terms|glossary|access|consulted)\.json"
_OWN += "|trainer_id|bases?|tests|checkpoints|locks|erasing|glossaries"
ROLES = ("produce", "cut", "train", "record")


def spare_run_folders(place: Path) -> None:
    """Refuses to write over anything that a run, this one or another, keeps for itself."""
    real = place.resolve()
    for each in (real, *real.parents):
        if re.fullmatch(_OWN, each.name) and (each.parent / "run.json").exists():
            raise RunError(f"{place} is part of the run {each.parent}; write to another place")


class Run:
    def __init__(self, folder: Path, given: Values, *, must_exist: bool = False) -> None:
        """Writes nothing, unless an earlier release made the folder."""
        self.folder, self.given = folder, given
        self._file = folder / "run.json"
        if must_exist and not self._file.exists():
            raise RunError(f"{folder}: not a run folder; `keepup replay` makes one")
        self._stored = self._read()
        self.settings = resumed(self._stored.get("settings", {}), given)
        plain_name = re.sub(r"[^A-Za-z0-9._-]+", "-", folder.resolve().name).strip("._-")
        self.stream = self.settings.stream or plain_name[:100] or "run"
        self.base_folder, self.key_file = folder / "base", folder / "keys.sqlite"
        self.erasing = folder / "erasing"  # exists while an erasure is under way
        self.rewritten_log = self.erasing / "log"  # while Kafka's topics are being replaced by it
        if self._stored.get("format") == 1:
            self._upgrade()

    def folder_of(self, base: str | None) -> Path:
        """That of the first base model, or of a later one by its fingerprint."""
        return self.folder / "bases" / base if base else self.base_folder

    def current_settings(self, interpreter: Interpreter) -> Settings:
        """`settings` are those that it began with, and `keepup configure` may have changed some."""
        changes = interpreter.changed_settings
        return validated(merged(self.settings.storable(), changes)) if changes else self.settings

    @property
    def connection(self) -> Connection:
        return Connection(str(self.settings.kafka), self.stream, self.settings.security)

    def check_pair(self) -> None:
        """For commands that start no trainer, which checks every setting."""
        own = self._stored and validated(self._stored["settings"]).pair
        if own and own != self.settings.pair:
            raise RunError(f"{self.folder} translates {own}, not {self.settings.pair}")

    @cached_property
    def checkpoints(self) -> Checkpoints:
        settings = self.settings
        kept = Checkpoints(self.folder / "checkpoints", settings.keep_versions, settings.pinned)
        if not settings.kafka and (self.folder / "log.sqlite").exists():
            with self.log() as log:
                kept.pass_over_ahead(log)
        return kept

    @contextmanager
    def interpreter(self, log: Log, *, may_copy: bool = True) -> Iterator[Interpreter]:
        """Up to date. With `may_copy`, a read-only or full disk does not stop it."""
        with closing(Derived(self.folder / "memory.sqlite", may_copy=may_copy)) as db:
            interpreter = Interpreter(db, lambda: self.checkpoints.positions())
            interpreter.catch_up(log)
            yield interpreter

    @contextmanager
    def lock(self, *roles: str, wait: bool = False) -> Iterator[None]:
        """The system frees these when their process ends, however it ends."""
        with ExitStack() as held:
            for role in roles:
                try:
                    held.enter_context(FileLock(self.folder / "locks" / role, blocking=wait))
                except Timeout:
                    raise RunError(
                        f"{self.folder}: in use; another keepup process has its {role} role"
                    ) from None
            yield

    def is_in_use(self) -> bool:
        """Whether a trainer is at work. Its mark is no lock of a role, which a look would take."""
        try:
            with self.lock("at-work"):
                return False
        except RunError:
            return True
        except OSError:  # a folder that can only be read
            return False

    @contextmanager
    def log(self, *, patient: bool = True) -> Iterator[Log]:
        log: Log
        known, file = self._stored.get("log"), self.folder / "log.sqlite"
        if self.settings.kafka:
            if self.rewritten_log.exists():
                raise RunError(f"{self.folder}: an erasure was cut short; run `keepup erase` again")
            log = KafkaLog(self.connection, create=not known, patient=patient)
        elif known and not file.exists():
            raise RunError(f"{file}: this run's log is missing")
        else:
            log = SqliteLog(file)
        with closing(log):
            if known not in (None, log.identity):
                raise RunError(
                    f"{self.folder} began on another log: its topics or file were deleted and made "
                    "again, or kafka or stream was changed; use a new --run"
                )
            yield log

    @cached_property
    def engine(self) -> Engine:
        return database.connect(self.settings.db or self.folder / "results.sqlite")

    @property
    def results(self) -> Results:
        return Results(self.engine, self.stream)

    def progress(self) -> Progress:
        """As of the last checkpoint, or from the database if the trainer's folder is elsewhere."""
        if latest := self.checkpoints.latest():
            return latest.state.progress
        return Progress() if self.base_folder.exists() else self.results.progress()[1]

    def trainer_id(self) -> str:
        """Durable before it is used, so that a trainer killed at once still knows its own claim."""
        file = self.folder / "trainer_id"
        if self.settings.trainer_id is None and not file.exists():
            with written_aside(file) as aside:
                aside.write_text(uuid.uuid4().hex)
        return self.settings.trainer_id or file.read_text()

    def remember(self, log: Log) -> None:
        """Call it once the settings have passed every check. Roles may share a folder."""
        with FileLock(self.folder / "locks" / "settings"):
            values = merged(self._read().get("settings", {}), self.given) | {"stream": self.stream}
            settings = validated(values).storable()
            self._write({"log": log.identity, "settings": settings})

    def _upgrade(self) -> None:
        with FileLock(self.folder / "locks" / "settings"):
            if self._read()["format"] == 1:  # or another role has just done it
                with self.lock("train"):
                    if self.base_folder.exists() or any(self.folder.glob("checkpoints/*")):
                        with self.log(patient=False) as log:
                            upgrade.upgrade_checkpoints(self.folder, log)
                    self.folder.chmod(0o700)  # 0.3.0 let anyone read it
                    self._write(self._stored)
                    upgrade.remove_old_files(self.folder)

    def _write(self, stored: dict[str, Any]) -> None:
        self._stored = stored | {"format": FORMAT}
        with written_aside(self._file) as aside:
            aside.write_text(json.dumps(self._stored, indent=1), "utf-8")

    def _read(self) -> dict[str, Any]:
        if not self._file.exists():
            return {}
        try:
            stored = json.loads(self._file.read_bytes())
        except ValueError as error:
            raise RunError(f"{self._file}: damaged: {error}") from error
        if not isinstance(stored, dict) or stored.get("format") not in (1, FORMAT):
            raise RunError(f"{self._file}: written by a later keepup, or by something else")
        return stored
