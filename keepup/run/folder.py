"""The run folder: what it holds, and the log and database that it belongs with."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from consumers.errors import RunError
from consumers.files import written_aside
from consumers.learner.checkpoints import Checkpoints
from keepup.run.settings import Values, merged, validated
from streams.connection import Connection
from streams.log import Log
from streams.sqlite_log import SqliteLog

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from consumers.recorder.queries import Results

FORMAT = 1
ROLES = ("produce", "cut", "train", "record")


class Run:
    def __init__(self, folder: Path, given: Values, *, must_exist: bool = False) -> None:
        """Reads, and writes nothing."""
        self.folder, self.given = folder, given
        self._file = folder / "run.json"
        if must_exist and not self._file.exists():
            raise RunError(f"{folder}: not a run folder; `keepup replay` makes one")
        self._stored = self._read()
        self.settings = validated(merged(self._stored.get("settings", {}), given))
        plain_name = re.sub(r"[^A-Za-z0-9._-]+", "-", folder.resolve().name).strip("._-")
        self.stream = self.settings.stream or plain_name[:100] or "run"
        keep, pinned = self.settings.keep_versions, self.settings.pinned
        self.checkpoints = Checkpoints(folder / "checkpoints", keep, pinned)
        self.base_folder, self.memory_file = folder / "base", folder / "memory.sqlite"

    @contextmanager
    def lock(self, *roles: str) -> Iterator[None]:
        """The system frees these when their process ends, however it ends."""
        with ExitStack() as held:
            for role in roles:
                try:
                    held.enter_context(FileLock(self.folder / "locks" / role, blocking=False))
                except Timeout:
                    raise RunError(
                        f"{self.folder}: in use; another keepup process has its {role} role"
                    ) from None
            yield

    @contextmanager
    def log(self, *, patient: bool = True) -> Iterator[Log]:
        log: Log
        known, file = self._stored.get("log"), self.folder / "log.sqlite"
        if self.settings.kafka:
            from streams.kafka_log import KafkaLog  # slow to import

            connection = Connection(self.settings.kafka, self.stream, self.settings.security)
            log = KafkaLog(connection, create=not known, patient=patient)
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
    def engine(self) -> "Engine":
        from consumers.recorder import database  # slow to import

        return database.connect(self.settings.db or self.folder / "results.sqlite")

    @property
    def results(self) -> "Results":
        from consumers.recorder.queries import Results

        return Results(self.engine, self.stream)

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
            self._stored = {"format": FORMAT, "log": log.identity, "settings": settings}
            with written_aside(self._file) as aside:
                aside.write_text(json.dumps(self._stored, indent=1), "utf-8")

    def _read(self) -> dict[str, Any]:
        if not self._file.exists():
            return {}
        try:
            stored = json.loads(self._file.read_bytes())
        except ValueError as error:
            raise RunError(f"{self._file}: damaged: {error}") from error
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise RunError(f"{self._file}: written by a later keepup, or by something else")
        return stored
