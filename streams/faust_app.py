"""The cutter as a Faust app."""

import asyncio
import tempfile
import uuid
from typing import Any

import faust
import mode

from streams.connection import Security
from streams.cutting import Cutter
from streams.errors import StreamError
from streams.kafka_log import KafkaLog
from streams.log import Record


def build_app(cutter: Cutter, log: KafkaLog, folder: str, failures: list[Exception]) -> faust.App:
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

    @app.agent(app.topic(name, key_serializer="raw", value_serializer="raw"))
    async def cut(stream: Any) -> None:
        # Faust may repeat or skip events around a failure; `feed` makes up for both.
        try:
            async for _ in stream:
                message = stream.current_event.message
                value = message.value or b""
                cutter.feed(Record(message.offset, message.timestamp, message.key, value))
                cutter.publish()
        except Exception as error:
            failures.append(error)

    return app


def run(cutter: Cutter, log: KafkaLog) -> None:
    """Cuts until the process is told to stop, or the log refuses."""

    failures: list[Exception] = []

    async def work() -> None:
        await app.start()
        while not (failures or app.should_stop or app.crashed):
            await asyncio.sleep(0.5)
            log.check()
        raise failures[0] if failures else StreamError(f"Faust stopped: {app.crash_reason!r}")

    # Not asyncio.run, which on SIGTERM would cancel Faust's tasks before it could stop in order.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    with tempfile.TemporaryDirectory() as folder:
        app = build_app(cutter, log, folder, failures)
        working = loop.create_task(work())
        try:
            loop.run_until_complete(working)
        finally:
            working.cancel()
            loop.run_until_complete(asyncio.wait([loop.create_task(app.stop())], timeout=5))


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
