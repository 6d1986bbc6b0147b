"""One real broker and one real database for these tests, started as `make services` starts them."""

import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

from services.local import Kafka, Postgres, free_port
from streams.connection import Connection, Security
from streams.kafka_log import KafkaLog
from tests.support.commands import Process


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.xdist_group("services"))


@pytest.fixture(scope="session")
def services_folder():
    # Not under pytest's own, which the user that PostgreSQL runs as may not enter.
    folder = Path(tempfile.mkdtemp(prefix="keepup-services-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def kafka(require, services_folder):
    """Besides its plain listener, it has one that wants TLS and a password."""
    require(Kafka.missing() or (not shutil.which("openssl") and "openssl is missing"))
    broker = Kafka(services_folder / "kafka", free_port())
    key, broker.certificate = services_folder / "key.pem", services_folder / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", broker.certificate]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    key.write_text(key.read_text() + broker.certificate.read_text())
    broker.secure_address = f"127.0.0.1:{free_port()}"
    modules, jaas = "org.apache.kafka.common.security", "listener.name.sasl_ssl.{}.sasl.jaas.config"
    broker.settings["listeners"] += f",SASL_SSL://{broker.secure_address}"
    broker.settings["listener.security.protocol.map"] += ",SASL_SSL:SASL_SSL"
    broker.settings |= {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": key,
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        jaas.format("plain"): f'{modules}.plain.PlainLoginModule required user_me="hunter2";',
        jaas.format("scram-sha-512"): f"{modules}.scram.ScramLoginModule required;",
    }
    broker.format_options = ["--add-scram", "SCRAM-SHA-512=[name=me,password=hunter2]"]
    try:
        broker.start()
        yield broker
    finally:
        broker.kill()


@pytest.fixture(scope="session")
def postgres(require, services_folder):
    require(Postgres.missing())
    server = Postgres(services_folder / "postgres", free_port())
    try:
        server.start()
        yield server
    finally:
        server.stop()


class Deployment:
    """A stream and a database of a test's own."""

    def __init__(self, kafka, postgres):
        self.kafka, self.postgres = kafka, postgres
        self.stream = f"s{uuid.uuid4().hex[:8]}"
        self.url = postgres.url(self.stream)
        with psycopg.connect(postgres.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {self.stream}")
        self.options = ["--kafka", kafka.address, "--db", self.url, "--stream", self.stream]
        self.connection = Connection(kafka.address, self.stream, Security())
        self._closers = []

    def log(self):
        log = KafkaLog(self.connection)
        self._closers.append(log.close)
        return log

    def start(self, role, folder, *arguments, **options):
        process = Process(role, "--run", folder, *self.options, *arguments, **options)
        self._closers.append(lambda: print(role, process.end(9)))  # shown if the test fails
        return process

    def sql(self, query):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.description and cursor.fetchall()

    def progress(self):
        try:
            rows = self.sql("SELECT progress FROM streams")
        except psycopg.errors.UndefinedTable:
            return {}
        return (rows and rows[0][0]) or {}

    def has_saved(self, learned):
        progress = self.progress()
        return progress.get("learned") == learned and progress["weights_sha256"]


@pytest.fixture
def deployment(kafka, postgres):
    kafka.start()  # an earlier test may have failed while one was down
    postgres.start()
    made = Deployment(kafka, postgres)
    yield made
    for close in reversed(made._closers):
        close()
