"""Topics on a cluster that limits what we may do, and on one of three brokers."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, errors

from services.local import Kafka, free_port
from streams.connection import Connection, Security
from streams.errors import StreamError
from streams.kafka_log import KafkaLog
from streams.log import TOPICS

SAFE = {"retention.ms": "-1", "flush.messages": "1"}  # the broker's defaults do for the rest


@pytest.fixture
def connection(kafka):
    kafka.start()
    return Connection(kafka.address, f"s{uuid.uuid4().hex[:8]}", Security())


@pytest.fixture
def unalterable(monkeypatch):
    """Answers as a managed service does. The broker itself has no policy."""

    def alter(self, resources, **options):
        return {"topic": {each.name: "PolicyViolationError" for each in resources}}

    monkeypatch.setattr(KafkaAdminClient, "alter_configs", alter)


def make_topics(connection, configs):
    with closing(KafkaAdminClient(bootstrap_servers=connection.servers)) as admin:
        topics = {connection.topic(topic): {"configs": configs} for topic in TOPICS}
        admin.create_topics(topics, wait_for_metadata=True)


def written_and_read(connection):
    with closing(KafkaLog(connection, patient=False)) as log:
        log.append("segments", [(None, b"kept")])
        return [record.value for record in log.scan("segments", 0, 1)]


def test_an_admins_topics_are_taken_as_they_are_if_they_are_safe(connection, unalterable):
    make_topics(connection, SAFE)
    assert written_and_read(connection) == [b"kept"]


def test_topics_that_would_lose_records_are_refused(connection, unalterable):
    make_topics(connection, SAFE | {"cleanup.policy": "compact", "retention.ms": "1000000"})
    with pytest.raises(StreamError, match=r"set retention\.ms=-1, cleanup\.policy=delete, and"):
        KafkaLog(connection)


def test_topics_are_made_with_the_settings_that_are_allowed(connection, unalterable, monkeypatch):
    real, forbidden = KafkaAdminClient.create_topics, {"retention.ms"}

    def create(self, topics):
        if any(forbidden & topic["configs"].keys() for topic in topics.values()):
            raise errors.PolicyViolationError
        return real(self, topics)

    monkeypatch.setattr(KafkaAdminClient, "create_topics", create)
    with pytest.raises(StreamError, match="have an admin make it, with one partition and retent"):
        KafkaLog(connection)
    forbidden = {"compression.type", "max.message.bytes"}
    assert written_and_read(connection) == [b"kept"]


@pytest.fixture
def cluster(require, services_folder):
    """Three brokers, by id. The first is also the controller."""
    require(Kafka.missing())
    brokers = {id: Kafka(services_folder / f"broker{id}", free_port()) for id in (1, 2, 3)}
    for id in (2, 3):
        brokers[id].cluster = brokers[1].cluster
        brokers[id].settings |= {
            "process.roles": "broker",
            "node.id": id,
            "listeners": f"PLAINTEXT://{brokers[id].address}",
            "controller.quorum.voters": brokers[1].settings["controller.quorum.voters"],
        }
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(Kafka.start, brokers.values()))
        yield brokers
    finally:
        for broker in brokers.values():
            broker.kill()


def test_on_three_brokers_the_log_outlives_its_leader(cluster):
    with closing(KafkaAdminClient(bootstrap_servers=cluster[1].address)) as admin:
        leader = 1
        while leader == 1:  # leaders are chosen at random, and the controller must live
            servers = ",".join(broker.address for broker in cluster.values())
            connection = Connection(servers, f"s{uuid.uuid4().hex[:8]}", Security())
            KafkaLog(connection).close()
            admin.wait_for_topics([name := connection.topic("segments")])
            (partition,) = admin.describe_topics([name])[0]["partitions"]
            leader = partition["leader_id"]
    assert len(partition["replica_nodes"]) == 3
    with closing(KafkaLog(connection)) as log:
        log.append("segments", [(None, b"before")])
        cluster[leader].kill()
        log.append("segments", [(None, b"after")])
        records = log.scan("segments", 0, log.end("segments"))
        assert [record.value for record in records] == [b"before", b"after"]
