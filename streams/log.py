"""A stream's log: three ordered topics, whose offsets are the positions that everything uses."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Protocol

Topic = Literal["segments", "batches", "evaluations"]
TOPICS: tuple[Topic, ...] = ("segments", "batches", "evaluations")
Entry = tuple[bytes | None, bytes]  # key and value


class Record(NamedTuple):
    position: int
    written: float  # by the log's clock, in seconds since 1970
    key: bytes | None
    value: bytes


class Log(Protocol):
    identity: str  # differs for a log that was deleted and made again

    def append(self, topic: Topic, entries: Sequence[Entry]) -> None:
        """Returns once the entries are durable."""

    def end(self, topic: Topic) -> int:
        """The position that the next record will get."""

    def poll(self, topic: Topic, start: int, timeout: float = 0) -> list[Record]:
        """Some records from `start` on, or none if none came within about `timeout` seconds."""

    def scan(self, topic: Topic, start: int, end: int) -> Iterator[Record]:
        """Every record from `start` up to, but not including, `end`, which must exist."""

    def close(self) -> None: ...
