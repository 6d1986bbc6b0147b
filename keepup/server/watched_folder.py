"""`--watch`: the new and changed confirmed units of the files that CAT tools save in a folder."""

import json
import logging
from collections import Counter
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from pydantic_core import to_json

from keepup.server.edits import digest
from producers.cat.files import CAT_SUFFIXES, confirmed_units
from producers.errors import InputError
from producers.languages import Pair
from streams.log import Log

logger = logging.getLogger(__name__)
KEY = b"watch:"
CHUNK = 1000  # records appended at a time, since edits wait meanwhile
Stamp = tuple[int, int, int]  # differs once a file has been written to


class Watcher:
    """The log is its only record of what it sent, so a restart sends nothing again."""

    def __init__(self, folder: Path, pair: Pair, log: Log) -> None:
        self._folder, self._pair, self._log = folder, pair, log
        self._stamps: dict[Path, Stamp] = {}
        self._locked: set[Path] = set()
        self._latest: dict[str, bytes] = {}  # each id's text
        self._times_sent: Counter[bytes] = Counter()  # of each text
        for record in log.scan("segments", 0, log.end("segments")):
            if record.key == KEY:
                with suppress(ValueError, TypeError):  # another sender's
                    self._note_sent(**json.loads(record.value))

    def step(self) -> None:
        """Oldest file first, so that the latest translation of a sentence is the last."""
        stamps = self._look()
        for path in sorted(stamps, key=stamps.__getitem__):
            if self._stamps.get(path) != stamps[path] or path in self._locked:
                self._read(path)
                self._stamps[path] = stamps[path]

    def _look(self) -> dict[Path, Stamp]:
        stamps = {}
        for path in self._folder.rglob("*"):
            if path.suffix.lower() in CAT_SUFFIXES and not path.name.startswith((".", "~")):
                with suppress(OSError):  # tools save by renaming, so files come and go
                    if S_ISREG((stat := path.stat()).st_mode):
                        stamps[path] = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)
        return stamps

    def _read(self, path: Path) -> None:
        try:
            units = [(one.key, one.source, one.target) for one in confirmed_units(path, self._pair)]
        except InputError as error:
            logger.warning("%s; it is read again when it changes", error)
        except OSError as error:  # a tool's lock ends without a change to the file
            if path not in self._locked:
                logger.warning("%s: %s; trying again", path, error.strerror)
            self._locked.add(path)
            return
        else:
            self._send(path, self._news(path, units))
        self._locked.discard(path)

    def _news(self, path: Path, units: list[tuple[str, str, str]]) -> list[dict[str, str]]:
        name = path.relative_to(self._folder).as_posix().encode(errors="replace").decode()
        news = []
        times_here: Counter[bytes] = Counter()
        for unit, source, target in units:
            # With its source, since an export may give an old number to another sentence.
            key, text = f"{name[-100:]}#{digest(name, unit, source).hex()}", digest(source, target)
            times_here[text] += 1
            if key not in self._latest and times_here[text] <= self._times_sent[text]:
                self._latest[key] = text  # its file was copied, renamed or renumbered
            elif self._latest.get(key) != text:
                news.append({"id": key, "source": source, "target": target})
        return news

    def _send(self, path: Path, news: list[dict[str, str]]) -> None:
        for start in range(0, len(news), CHUNK):
            chunk = news[start : start + CHUNK]
            self._log.append("segments", [(KEY, to_json(unit)) for unit in chunk])
            for unit in chunk:
                self._note_sent(**unit)
        if news:
            logger.info("%s: %d new or changed", path, len(news))

    def _note_sent(self, id: str, source: str, target: str) -> None:
        self._latest[id] = text = digest(source, target)
        self._times_sent[text] += 1
