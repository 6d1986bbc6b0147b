"""The log on Kafka: a topic of one partition each, read by position and without groups."""

import hashlib
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.structs import OffsetAndMetadata

from streams.connection import Connection
from streams.errors import StreamError
from streams.kafka_topics import LARGEST_RECORD, prepare
from streams.log import TOPICS, Entry, Log, Record, Topic

logger = logging.getLogger(__name__)

ANSWER_WITHIN_MS = 3000  # after this we say that the broker is away
CHECK_EVERY = 2.0  # seconds between checks that the topics are still the same ones
# The headers of a record in a topic that was written anew: its log's identity, and its first time.
ORIGINAL, WRITTEN = "keepup-log", "keepup-written"
GAP = "keepup-gap"  # of a record that only fills a position
Headers = list[tuple[str, bytes]]


class KafkaLog:
    def __init__(
        self, connection: Connection, *, create: bool = True, patient: bool = True
    ) -> None:
        """A patient log waits for a broker that is away; otherwise that is an error."""
        self.connection, self._patient = connection, patient
        self._options = connection.security.client_options() | {
            "bootstrap_servers": connection.servers.split(","),
            "bootstrap_timeout_ms": ANSWER_WITHIN_MS,
            "reconnect_backoff_max_ms": 1000,
        }
        self._readers: dict[Topic, _Reader] = {}
        if create:
            self._retry(lambda: prepare(self._admin, [connection.topic(t) for t in TOPICS]))
        self._topic_ids = self._retry(self._identify)
        self._checked = time.monotonic()
        self.identity = self._original() or self._topic_ids

    def append(self, topic: Topic, entries: Sequence[Entry]) -> None:
        self._send(topic, [(key, value, []) for key, value in entries])

    def replace_with(self, copy: Log) -> None:
        """Kafka changes no record, so the topics are made again. Nothing else may be using them."""
        names = [self.connection.topic(topic) for topic in TOPICS]
        self._retry(lambda: self._admin.delete_topics(names))
        self.close()
        KafkaLog.__init__(self, self.connection)
        for topic in TOPICS:
            records = _with_gaps(copy, topic)
            while some := list(islice(records, 2000)):
                self._send(topic, some)
            if self.end(topic) != copy.end(topic):
                raise StreamError(f"{self.connection.topic(topic)}: something else writes to it")

    def _original(self) -> str | None:
        """The identity of the log that this one took the place of."""
        reader = self._reader("segments")
        while reader.position <= 0 and reader.identity is None and self.end("segments"):
            self._take("segments", 0, 1, 1)
        return reader.identity

    def _send(self, topic: Topic, entries: Sequence[tuple[bytes | None, bytes, Headers]]) -> None:
        self.check()
        producer, name = self._retry(lambda: self._producer), self.connection.topic(topic)
        self._retry(lambda: producer.partitions_for(name))
        sent = [producer.send(name, value, key, more, partition=0) for key, value, more in entries]
        while True:  # the producer goes on trying by itself, without making duplicates
            with suppress(errors.KafkaTimeoutError):
                producer.flush(ANSWER_WITHIN_MS / 1000)
                break
            self.check()
        if failed := next((future for future in sent if not future.succeeded()), None):
            raise StreamError(f"{name}: Kafka refused a record: {failed.exception!r}")

    def end(self, topic: Topic) -> int:
        reader = self._reader(topic)
        return self._retry(reader.end)

    def poll(self, topic: Topic, start: int, timeout: float = 0) -> list[Record]:
        return self._take(topic, start, None, timeout)

    def scan(self, topic: Topic, start: int, end: int) -> Iterator[Record]:
        while start < end:
            yield from self._take(topic, start, end, 1)
            start = self._reader(topic).position

    def start_group_at(self, group: str, topic: Topic, position: int) -> None:
        """For Faust, which can begin only at its group's offset."""

        def commit() -> None:
            offsets = {self._reader(topic).partition: OffsetAndMetadata(position, "", -1)}
            for error in self._admin.alter_group_offsets(group, offsets).values():
                if error is not errors.NoError:
                    raise error()

        self._retry(commit)

    def check(self) -> None:
        """Waits while the broker is away, and refuses topics that are no longer the same."""
        if time.monotonic() - self._checked > CHECK_EVERY:
            if self._retry(self._identify) != self._topic_ids:
                raise StreamError(f"a topic of {self.connection.stream} was deleted and made again")
            self._checked = time.monotonic()

    def close(self) -> None:
        for reader in self._readers.values():
            reader.consumer.close(timeout_ms=200)
        if producer := vars(self).pop("_producer", None):
            producer.close(timeout=1)
        if admin := vars(self).pop("_admin", None):
            admin.close()

    @cached_property
    def _admin(self) -> KafkaAdminClient:
        return KafkaAdminClient(**self._options, request_timeout_ms=ANSWER_WITHIN_MS)

    @cached_property
    def _producer(self) -> KafkaProducer:
        return KafkaProducer(
            **self._options,
            allow_auto_create_topics=False,
            enable_idempotence=True,
            metrics_enabled=False,
            max_in_flight_requests_per_connection=1,
            delivery_timeout_ms=2**31 - 1,
            max_block_ms=ANSWER_WITHIN_MS,
            max_request_size=LARGEST_RECORD,
            batch_size=1 << 19,
            linger_ms=1000,  # `append` flushes, so nothing waits this long
        )

    def _reader(self, topic: Topic) -> _Reader:
        if topic not in self._readers:
            name = self.connection.topic(topic)
            self._readers[topic] = self._retry(lambda: _Reader(name, self._options))
        return self._readers[topic]

    def _take(self, topic: Topic, start: int, end: int | None, timeout: float) -> list[Record]:
        reader = self._reader(topic)
        records = self._retry(lambda: reader.take(start, end, timeout))
        self.check()
        return records

    def _identify(self) -> str:
        topics = self._admin.describe_topics([self.connection.topic(topic) for topic in TOPICS])
        for topic in topics:
            error = errors.for_code(topic["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                raise StreamError(f"{topic['name']}: no such topic; it was deleted, or never made")
            if error is not errors.NoError:
                raise error(topic["name"])
            if len(topic["partitions"]) != 1:
                raise StreamError(f"{topic['name']}: order needs one partition, and it has more")
        ids = sorted(str(topic["topic_id"]) for topic in topics)
        return hashlib.sha256(" ".join(ids).encode()).hexdigest()[:16]

    def _retry[T](self, action: Callable[[], T]) -> T:
        waited, servers = False, self.connection.servers
        while True:
            try:
                result = action()
            except errors.KafkaError as error:
                timed_out = isinstance(error, errors.KafkaTimeoutError)
                refusal = self.connection.refusal() if timed_out else None
                if refusal or not (self._patient and (timed_out or error.retriable)):
                    raise StreamError(f"Kafka at {servers}: {refusal or error}") from error
                if not waited:
                    logger.warning("waiting for Kafka at %s (%s)", servers, error)
                waited = True
                time.sleep(0.3)
            else:
                if waited:
                    logger.warning("Kafka at %s is back", servers)
                return result


def _with_gaps(log: Log, topic: Topic) -> Iterator[tuple[bytes | None, bytes, Headers]]:
    """An entry for each position, since a sender's transactions leave some empty."""
    original, position = (ORIGINAL, log.identity.encode()), 0
    for record in log.scan(topic, 0, log.end(topic)):
        yield from [(None, b"", [original, (GAP, b"")])] * (record.position - position)
        yield record.key, record.value, [original, (WRITTEN, repr(record.written).encode())]
        position = record.position + 1


class _Reader:
    """One topic's consumer, which keeps what it fetched ahead of the caller."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self.partition = TopicPartition(name, 0)
        self.consumer = KafkaConsumer(
            **options,
            allow_auto_create_topics=False,
            auto_offset_reset="none",  # records that are gone are an error, not a place to skip
            enable_auto_commit=False,
            isolation_level="read_committed",
            max_poll_records=2000,
            metrics_enabled=False,
        )
        self.consumer.assign([self.partition])
        self.position = -1
        self.identity: str | None = None
        self._ahead: deque[Record] = deque()

    def end(self) -> int:
        return self.consumer.end_offsets([self.partition], ANSWER_WITHIN_MS)[self.partition]

    def take(self, start: int, end: int | None, timeout: float) -> list[Record]:
        if start != self.position:
            self._ahead.clear()
            self.consumer.seek(self.partition, start)
        if not self._ahead:
            fetched = self.consumer.poll(timeout * 1000).get(self.partition, [])
            for each in fetched:
                headers = dict(each.headers)
                written = each.timestamp / 1000
                if each.offset == 0 and ORIGINAL in headers:
                    self.identity = headers[ORIGINAL].decode()
                with suppress(KeyError, TypeError, ValueError):
                    written = float(headers[WRITTEN])
                if GAP not in headers:
                    self._ahead.append(Record(each.offset, written, each.key, each.value or b""))
        taken = []
        while self._ahead and (end is None or self._ahead[0].position < end):
            taken.append(self._ahead.popleft())
        # Transactions leave gaps between offsets, which only the consumer's position shows.
        reached = self._ahead[0].position if self._ahead else self.consumer.position(self.partition)
        self.position = reached if end is None else min(reached, end)
        return taken
