"""The cutter as a Faust app."""

import asyncio
import logging
import signal
import tempfile
import uuid
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

import faust
import mode
import uvloop
from aiokafka.errors import KafkaConnectionError, KafkaError

from streams.connection import Security
from streams.cutting import Cutter
from streams.errors import StreamError
from streams.kafka_log import KafkaLog
from streams.log import Record

logger = logging.getLogger(__name__)
LOOK_EVERY, STALLED_AFTER = 0.5, 10  # seconds


def build_app(
    cutter: Cutter, log: KafkaLog, folder: str, failures: list[BaseException]
) -> faust.App:
    connection = log.connection
    # A new group each time: the old one would wait up to a minute for a member that was killed.
    group = f"keepup.{connection.stream}.cut.{uuid.uuid4().hex[:8]}"
    log.start_group_at(group, "segments", cutter.position)
    app = faust.App(
        group,
        broker=[f"kafka://{server}" for server in connection.servers.split(",")],
        broker_credentials=_credentials(connection.security),
        agent_supervisor=mode.CrashingSupervisor,
        datadir=folder,
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        broker_max_poll_records=2000,
    )
    name = connection.topic("segments")
    # Most of Faust's time per event goes to things that we don't use: statistics, and two
    # new tasks, which let a rebalance interrupt a full queue. Ours never fills.
    app.monitor = _NoStatistics()
    app.consumer.wait_first = _await_the_first

    @app.agent(app.topic(name, schema=_Undecoded()))
    async def cut(stream: Any) -> None:
        # Faust may repeat or skip events around a failure; `feed` makes up for both.
        try:
            async for message in stream:
                value = message.value or b""
                cutter.feed(Record(message.offset, message.timestamp, message.key, value))
                cutter.publish()
        except Exception as error:
            failures.append(error)

    return app


class _Undecoded(faust.Schema):
    """Gives the agent each message whole: what its bytes mean is the cutter's to say."""

    def compile(self, app: faust.App, **options: object) -> Callable[..., Awaitable[faust.Event]]:
        async def decode(message: Any, propagate: bool = False) -> faust.Event:
            return faust.Event(app, None, message, None, message)

        return decode


class _NoStatistics(faust.Monitor):
    logger = logging.getLogger("faust.statistics")  # as quiet as the rest of Faust

    def _ignore(self, *args: object, **options: object) -> None:
        pass

    on_message_in = on_message_out = on_stream_event_in = on_stream_event_out = _ignore


async def _await_the_first(first: Awaitable[None], other: Coroutine[None, None, None]) -> None:
    other.close()
    await first
    await asyncio.sleep(0)  # the agent's turn; with a full queue, Faust would sleep for a second


def run(cutter: Cutter, log: KafkaLog) -> None:
    """Cuts until the process is told to stop, or the log refuses."""

    failures: list[BaseException] = []

    def note_stop(usual: Callable[..., object], *args: object) -> None:
        try:
            usual(*args)
        except BaseException as stop:  # Faust swallows it, if it lands in one of its tasks
            failures.append(stop)
            raise

    for number in (signal.SIGTERM, signal.SIGINT):
        if callable(usual := signal.getsignal(number)):
            signal.signal(number, partial(note_stop, usual))

    # Not asyncio.run, which on SIGTERM would cancel Faust's tasks before it could stop in order.
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    with tempfile.TemporaryDirectory() as folder:
        while True:
            app = build_app(cutter, log, folder, failures)  # which waits for the broker
            working = loop.create_task(_work(app, cutter, log, failures))
            try:
                loop.run_until_complete(working)
            except KafkaError as error:  # Faust rides out a lost broker, but not while it starts
                if not (error.retriable or isinstance(error, KafkaConnectionError)):
                    raise StreamError(f"Faust, at {log.connection.servers}: {error}") from error
                logger.warning("Faust lost Kafka (%s); starting it again", error)
            finally:
                working.cancel()
                loop.run_until_complete(asyncio.wait([loop.create_task(app.stop())], timeout=5))


async def _work(
    app: faust.App, cutter: Cutter, log: KafkaLog, failures: list[BaseException]
) -> None:
    starting = asyncio.ensure_future(app.start())  # a stop that lands in it may keep it from ending
    position, idle = cutter.position, 0
    try:
        while not (failures or app.should_stop or app.crashed):
            await asyncio.sleep(LOOK_EVERY)
            if starting.done():
                starting.result()
            log.check()
            end = log.end("segments")
            position, idle = cutter.position, idle + 1 if position == cutter.position < end else 0
            if idle * LOOK_EVERY > STALLED_AFTER:  # as it can be, if the broker left as it started
                missed = any(log.scan("segments", position, end))  # else only a transaction's marks
                cutter.catch_up()
                if missed:
                    raise KafkaConnectionError("records wait, and it delivers none")
        if starting.done() and not failures:
            starting.result()
    finally:
        starting.cancel()
    raise failures[0] if failures else app.crash_reason or StreamError("Faust stopped")


def _credentials(security: Security) -> Any:
    options = security.client_options()
    if security.username:
        return faust.SASLCredentials(
            username=security.username,
            password=options["sasl_plain_password"],
            mechanism=security.mechanism,
            ssl_context=options["ssl_context"],
        )
    return options["ssl_context"] and faust.SSLCredentials(options["ssl_context"])
