"""Closes the open stage when nothing has come for a while, whoever the senders are."""

import time

from streams.log import Log
from streams.segments import FLUSH, Flush, as_entry, parse

LOOK_BACK = 10  # positions; on Kafka the last ones may be a transaction's marks


class QuietSpell:
    def __init__(self, log: Log, seconds: float) -> None:
        self._log, self._seconds = log, seconds
        self._end, self._since, self._closed = 0, time.monotonic(), True

    def step(self) -> None:
        end = self._log.end("segments")
        if end != self._end:
            self._end, self._since, self._closed = end, time.monotonic(), False
        elif not self._closed and time.monotonic() - self._since >= self._seconds:
            last = list(self._log.scan("segments", max(end - LOOK_BACK, 0), end))[-1:]
            if not (last and isinstance(parse(last[0]), Flush)):
                self._log.append("segments", [as_entry(FLUSH, b"quiet:")])
            self._closed = True
