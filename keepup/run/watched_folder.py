"""`--watch`: the new and changed confirmed units of the files that CAT tools save in a folder."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from stat import S_ISREG

from keepup.run.shown import Shown, digest
from producers.cat.files import CAT_SUFFIXES, confirmed_units
from producers.errors import InputError
from producers.languages import Pair
from producers.units import Unit
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import KEYS, Origin, Segment, as_entry
from streams.view import View, hashed, plain

logger = logging.getLogger(__name__)
KEY = b"watch:"
CHUNK = 200  # records appended at a time, since edits and translations wait meanwhile
MOST_EDITS = 1000  # new units; a file with more is a memory, and is imported
Stamp = tuple[float, float, int]  # differs once a file has been written to; the first is when


class Watcher:
    """The log is its record of what it sent, so a restart sends nothing again."""

    def __init__(
        self,
        folder: Path,
        pair: Pair,
        log: Log,
        interpreter: Interpreter,
        shown: Shown,
        may_import: bool = True,
    ) -> None:
        self._folder, self._pair, self._log = folder, pair, log
        self._interpreter, self._shown = interpreter, shown
        self._may_import = may_import
        self._stamps: dict[Path, Stamp] = {}
        self._locked: set[Path] = set()
        self._copies: set[bytes] = set()  # units that only repeated a pair that counted

    def step(self) -> None:
        """Oldest file first, so that the latest translation of a sentence is the last."""
        stamps = self._look()
        for path in sorted(stamps, key=stamps.__getitem__):
            if self._stamps.get(path) != stamps[path] or path in self._locked:
                self._read(path, stamps[path][0])
                self._stamps[path] = stamps[path]

    def _look(self) -> dict[Path, Stamp]:
        stamps = {}
        for path in self._folder.rglob("*"):
            if path.suffix.lower() in CAT_SUFFIXES and not path.name.startswith((".", "~")):
                with suppress(OSError):  # tools save by renaming, so files come and go
                    if S_ISREG((stat := path.stat()).st_mode):
                        stamps[path] = (stat.st_mtime, stat.st_ctime, stat.st_size)
        return stamps

    def _read(self, path: Path, saved: float) -> None:
        try:
            units = list(confirmed_units(path, self._pair))
        except InputError as error:
            logger.warning("%s; it is read again when it changes", error)
        except OSError as error:  # a tool's lock ends without a change to the file
            if path not in self._locked:
                logger.warning("%s: %s; trying again", path, error.strerror)
            self._locked.add(path)
            return
        else:
            self._send(path, list(self._news(path, units, saved)))
        self._locked.discard(path)

    def _news(self, path: Path, units: list[Unit], saved: float) -> Iterator[Segment]:
        name = path.relative_to(self._folder).as_posix().encode(errors="replace").decode()
        self._interpreter.catch_up(self._log)
        view, last_wording = self._interpreter.view(), {u.source: u.target for u in units}
        times_here: Counter[tuple[str, str]] = Counter()
        for unit in units:
            # With its source, since an export may give an old number to another sentence.
            key = f"{name[-100:]}#{digest(name, unit.key, unit.source).hex()}"
            confirmed = min(unit.time.timestamp() if unit.time else saved, time.time())
            times_here[unit.source, unit.target] += 1
            times = times_here[unit.source, unit.target]
            is_last = last_wording[unit.source] == unit.target
            if self._is_news(key, unit, confirmed, times, is_last, view):
                moment = datetime.fromtimestamp(confirmed, UTC)
                # Unchecked, so that the stream sets an unfit one aside, and shows it.
                yield Segment.model_construct(
                    id=key,
                    time=moment,
                    source=unit.source,
                    target=unit.target,
                    author=unit.author or None,
                )

    def _is_news(
        self, key: str, unit: Unit, confirmed: float, times: int, is_last: bool, view: View
    ) -> bool:
        """Its file has had this text `times`; `is_last` if it has no later wording of it."""
        ever, source, target = self._interpreter.ever, unit.source.strip(), unit.target.strip()
        if sent := ever("id = ?", key)[-1:]:
            undone = view.with_id(key) != sent[0] and confirmed > self._interpreter.undone(sent[0])
            return (sent[0].target != target and not sent[0].erased) or undone
        same = "hash = ? AND source = ? AND target = ? AND position < ?"
        twins = ever(same, hashed(plain(source)), source, target, view.position, most=times)
        if len(twins) < times:
            return True
        # Its file is a copy or an export, unless someone has confirmed this wording once more.
        latest, copy = next(view.with_source(source), None), digest(key, target)
        if not is_last or (latest and latest.target == target):
            self._copies.add(copy)
        if copy in self._copies:
            return False
        undone_at = 0 if view.at([twins[-1].ordinal]) else self._interpreter.undone(twins[-1])
        return confirmed >= max(undone_at, latest.time if latest else 0)

    def _send(self, path: Path, news: list[Segment]) -> None:
        is_memory = self._may_import and len(news) > MOST_EDITS
        for first in range(0, len(news), CHUNK):
            chunk = news[first : first + CHUNK]
            edits = [] if is_memory else [*map(self._shown.fill_in, chunk)]
            key = KEYS[Origin.IMPORTED] if is_memory else KEY
            self._log.append("segments", [as_entry(each, key) for each in edits or chunk])
            self._shown.used(edits)
            self._interpreter.catch_up(self._log)  # here, so that no request has a backlog to read
        if news:
            logger.info("%s: %d %s", path, len(news), "imported" if is_memory else "new or changed")
