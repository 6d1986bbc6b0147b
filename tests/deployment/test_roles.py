"""The roles as separate processes, each with a folder of its own, as on separate machines."""

import json
import pkgutil
import shutil
import subprocess
from contextlib import closing

import pytest
from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaConnectionError
from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import ConfigResource

from streams.cutting import last_batch
from tests.support import toy
from tests.support.commands import attempt, keepup, status, until


def start_all(deployment, folder, toy_options, stage=20):
    return {
        "cut": deployment.start("cut", folder / "cut", "--stage", stage),
        "train": deployment.start("train", folder / "train", "--stage", stage, *toy_options),
        "record": deployment.start("record", folder / "record"),
    }


def produce(deployment, folder, file, *options):
    return deployment.start("produce", folder / "produce", file, "--pair", "en-fr", *options)


def test_kcat_feeds_a_stream_and_bad_records_stop_nothing(
    deployment, toy_options, tmp_path, require
):
    require(not shutil.which("kcat") and "kcat is missing")
    roles = start_all(deployment, tmp_path, toy_options)
    until(lambda: "cutting" in roles["cut"].err)
    good = [{"id": f"g{i}", "source": s, "target": t} for i, (s, t) in enumerate(toy.pairs(3))]
    bad = [good[0] | {"source": text} for text in ("", "x" * 10_000_000, "a\0b")]
    bad.append(good[0] | {"time": "2099-01-01T00:00:00Z"})
    events = [good[0], *bad, good[0], good[1], {"source": "work", "target": "œuvre 😀"}]
    lines = ["{not json", *map(json.dumps, events), '{"type": "flush"}']
    kcat = ["kcat", "-P", "-b", deployment.kafka.address, "-z", "zstd"]
    kcat += ["-t", deployment.connection.topic("segments"), "-X", "message.max.bytes=20000000"]
    subprocess.run(kcat, input="\n".join(lines).encode(), check=True, timeout=60)
    until(lambda: deployment.has_saved(3))
    assert deployment.sql("SELECT id, target FROM segments ORDER BY position") == [
        ("g0", good[0]["target"]),
        ("g1", good[1]["target"]),
        ("@8", "œuvre 😀"),
    ]
    reasons = [
        reason for (reason,) in deployment.sql("SELECT reason FROM set_aside ORDER BY position")
    ]
    assert [reason[:12] for reason in reasons] == [
        "Invalid JSON",
        "source: empt",
        "source: Stri",
        "source: hold",
        "time: 2099-0",
    ]
    now = status(tmp_path / "record", "--db", deployment.url)  # a folder without checkpoints
    assert [now[key] for key in ("segments", "learned", "set_aside", "duplicates")] == [3, 3, 5, 1]
    for name, role in roles.items():
        ended = role.end()
        assert (name, ended.code, "Traceback" in ended.err) == (name, 0, False), ended.err


def fail_the_first_connection():
    real = AIOKafkaClient.bootstrap

    async def once(client):
        AIOKafkaClient.bootstrap = real
        raise KafkaConnectionError("the broker left just now")

    AIOKafkaClient.bootstrap = once


def deliver_nothing():
    faust_app = pkgutil.resolve_name("streams.faust_app")
    faust_app.STALLED_AFTER = 1
    faust_app.Cutter.feed = lambda cutter, record: None


@pytest.mark.parametrize("fault", [fail_the_first_connection, deliver_nothing])
def test_the_cutter_outlasts_a_faust_that_fails_or_stalls(fault, deployment, toy_file, tmp_path):
    cutter = deployment.start("cut", tmp_path / "cut", before=fault)
    produce(deployment, tmp_path, toy_file)
    log = deployment.log()
    assert until(lambda: last_batch(log)).counted == 130
    until(lambda: "starting it again" in cutter.err)
    assert cutter.end().code == 0


def test_sigterm_ends_a_busy_cutter_cleanly(deployment, tmp_path):
    log = deployment.log()
    log.append("segments", [(None, b'{"source": "a", "target": "b"}')] * 60_000)
    for _ in range(3):  # it lands in another of Faust's tasks each time
        before, cutter = log.end("batches"), deployment.start("cut", tmp_path, "--stage", 100)
        until(lambda before=before: log.end("batches") > before)
        ended = cutter.end()
        assert (ended.code, "Traceback" in ended.err) == (0, False), ended.err


def test_an_aborted_transaction_is_not_learned(deployment, toy_options, tmp_path):
    start_all(deployment, tmp_path, toy_options)
    log = deployment.log()
    options = {"bootstrap_servers": deployment.kafka.address, "transactional_id": deployment.stream}
    with closing(KafkaProducer(**options)) as sender:
        sender.init_transactions()
        for target in ("aborted", "committed", "aborted"):
            sender.begin_transaction()
            value = json.dumps({"source": "house", "target": target}).encode()
            sender.send(deployment.connection.topic("segments"), value).get(30)
            sender.commit_transaction() if target == "committed" else sender.abort_transaction()
    log.append("segments", [(None, b'{"type": "flush"}')])
    until(lambda: deployment.has_saved(1))
    assert deployment.sql("SELECT target FROM segments") == [("committed",)]


def test_a_wiped_database_refills_and_a_second_trainer_is_refused(
    deployment, toy_options, toy_file, tmp_path
):
    roles = start_all(deployment, tmp_path, toy_options)
    assert produce(deployment, tmp_path, toy_file).wait().code == 0
    weights = until(lambda: deployment.has_saved(130))
    query = "SELECT * FROM segments ORDER BY position"
    rows = deployment.sql(query)
    for wipe in ("DROP SCHEMA public CASCADE; CREATE SCHEMA public", "TRUNCATE streams, segments"):
        deployment.sql(wipe)
        until(lambda: deployment.has_saved(130))
        assert deployment.sql(query) == rows

    def trainer(folder, *options):
        return deployment.start("train", tmp_path / folder, "--stage", 20, *toy_options, *options)

    assert "in use" in trainer("train").wait().refusal()
    refusal = trainer("other").wait().refusal()
    assert "already has a trainer" in refusal
    roles["train"].end()
    trainer("rebuilt", "--set", refusal.split()[-1])
    until(lambda: list((tmp_path / "rebuilt").glob("checkpoints/*7")))
    assert status(tmp_path / "rebuilt")["weights_sha256"] == weights


def test_a_topic_that_was_deleted_and_made_again_is_refused(
    deployment, toy_options, toy_file, tmp_path
):
    roles = start_all(deployment, tmp_path, toy_options)
    produce(deployment, tmp_path, toy_file).wait()
    until(lambda: deployment.has_saved(130))
    with closing(KafkaAdminClient(bootstrap_servers=deployment.kafka.address)) as admin:
        admin.delete_topics([deployment.connection.topic("segments")])
    deployment.log()
    for role in roles.values():
        ended = role.wait()
        assert (ended.code, "deleted" in ended.err) == (2, True), ended.err
    assert "deleted and made again" in produce(deployment, tmp_path, toy_file).wait().refusal()
    for folder in (tmp_path, tmp_path / "new"):  # nor does a new folder get round it
        for role in start_all(deployment, folder, toy_options).values():
            assert "log" in (said := role.wait().refusal()) or "deleted" in said


def test_topics_are_kept_for_good_even_if_a_sender_made_them(deployment, toy_file, tmp_path):
    topic = deployment.connection.topic("segments")
    with closing(KafkaAdminClient(bootstrap_servers=deployment.kafka.address)) as admin:
        admin.create_topics([topic])
        deployment.log()

        def settings():
            found = admin.describe_configs([ConfigResource("topic", topic)])["topic"][topic]
            return [found.get(key, {}).get("value") for key in ("retention.ms", "flush.messages")]

        until(lambda: settings() == ["-1", "1"], timeout=10)
        admin.create_topics({"keepup.wide.segments": {"num_partitions": 2}})
    refusal = produce(deployment, tmp_path, toy_file, "--stream", "wide").wait().refusal()
    assert "one partition" in refusal


def test_each_role_waits_for_a_service_that_is_away(deployment, toy_options, toy_file, tmp_path):
    deployment.kafka.kill()
    deployment.postgres.stop()
    roles = start_all(deployment, tmp_path, toy_options)
    roles["produce"] = produce(deployment, tmp_path, toy_file)
    until(lambda: all("waiting for Kafka at" in role.err for role in roles.values()))
    assert roles["cut"].end().code == 0
    deployment.kafka.start()
    until(lambda: "waiting for postgresql" in roles["record"].err)
    assert deployment.url not in roles["record"].err
    deployment.postgres.start()
    deployment.start("cut", tmp_path / "cut", "--stage", 20)
    until(lambda: deployment.has_saved(130))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_sasl_and_tls_reach_both_clients(mechanism, deployment, toy_file, tmp_path):
    secure = ["--kafka", deployment.kafka.secure_address, "--set", "security.username=me"]
    secure += ["--set", f"security.mechanism={mechanism}", "--stream", deployment.stream]
    trust = ["--set", f"security.ca_file={deployment.kafka.certificate}"]
    env = {"KEEPUP_SECURITY__PASSWORD": "hunter2"}
    sending = ["produce", toy_file, "--pair", "en-fr", "--run", tmp_path / "run", *secure]
    cutter = deployment.start("cut", tmp_path / "run", *secure, *trust, env=env)
    until(lambda: "cutting" in cutter.err)
    keepup(*sending, *trust, env=env)
    log = deployment.log()
    assert until(lambda: last_batch(log)).counted == 130
    assert "hunter2" not in (tmp_path / "run" / "run.json").read_text()

    assert "KEEPUP_SECURITY__PASSWORD" in attempt(*sending).refusal()
    assert "uthentication" in attempt(*sending, env={"KEEPUP_SECURITY__PASSWORD": "no"}).refusal()
    untrusting = ["--run", tmp_path / "other", "--set", "security.tls=true"]
    assert "certificate" in attempt(*sending, *untrusting, env=env).refusal()
