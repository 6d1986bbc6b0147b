"""A real single-node Kafka and a PostgreSQL on loopback, without Docker.

    python services/local.py start|stop

`make services` runs this, and the tests' fixtures use the same classes. It needs only the standard
library, and Java 25, Maven 3.10 and PostgreSQL's server programs.
"""

import base64
import hashlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
HOME = Path(__file__).resolve().parent.parent / ".services"
IS_ROOT = os.geteuid() == 0
READY_WITHIN = 120  # seconds; a broker starts in five on an idle machine


class ServiceError(Exception):
    pass


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _run(command: list, **options) -> None:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise ServiceError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-3000:]}")


class Service:
    user: str | None = None
    stop_signal = signal.SIGTERM

    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.port = folder, port
        self._pid_file, self._log_file = folder / "pid", folder / "log"

    def command(self) -> list:
        """Sets the folder up if it is new, and gives the server's command line."""
        raise NotImplementedError

    def is_ready(self) -> bool:
        raise NotImplementedError

    def start(self) -> None:
        """Returns once it answers."""
        server = None
        if self._pid() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    raise ServiceError(f"another program has port {self.port}")
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            command = self.command()
            with self._log_file.open("w") as log:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                server = subprocess.Popen(
                    command, user=self.user, cwd="/", start_new_session=True, **streams
                )
            self._pid_file.write_text(str(server.pid))
        deadline = time.monotonic() + READY_WITHIN
        while not self.is_ready():
            # `ps` shows no command line for a process that has only just begun.
            ended = server.poll() is not None if server else self._pid() is None
            if ended or time.monotonic() > deadline:
                raise ServiceError(f"did not start:\n{self._log_file.read_text()[-3000:]}")
            time.sleep(0.2)

    def stop(self) -> None:
        self._end(self.stop_signal)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def _end(self, how: signal.Signals) -> None:
        if pid := self._pid():
            os.kill(pid, how)
            while self._pid():
                time.sleep(0.05)
            with suppress(ChildProcessError):  # if we started it, it lingers until it is reaped
                os.waitpid(pid, 0)

    def _pid(self) -> int | None:
        """Only of a process that is ours: after a reboot, the number may be another's."""
        if not self._pid_file.exists():
            return None
        pid = self._pid_file.read_text()
        shown = subprocess.run(["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True)
        return int(pid) if bytes(self.folder) in shown.stdout else None


class Kafka(Service):
    def __init__(self, folder: Path, port: int = 9092, settings: dict | None = None) -> None:
        super().__init__(folder, port)
        self.address = f"127.0.0.1:{port}"
        controller = f"127.0.0.1:{9093 if port == 9092 else free_port()}"
        self.cluster = base64.urlsafe_b64encode(b"k" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        self.format_options: list[str] = []
        self.settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "log.dirs": folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # After a crash, the controller waits this long before it lets the broker back in.
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
        } | (settings or {})

    @staticmethod
    def missing() -> str | None:
        return next(
            (f"{tool} is missing" for tool in ("java", "mvn") if not shutil.which(tool)), None
        )

    def command(self) -> list:
        file = self.folder / "server.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in self.settings.items()))
        # The quick compiler and collector: a local broker starts more often than it runs hot.
        java = ["java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        java += ["-cp", f"{self._jars()}/*"]
        if not (self.folder / "data" / "meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", "-t", self.cluster, "-c", file]
            _run([*java, *tool, *self.format_options])
        return [*java, "kafka.Kafka", file]

    def is_ready(self) -> bool:
        return "Kafka Server started" in self._log_file.read_text()

    @staticmethod
    def _jars() -> Path:
        jars = HOME / f"jars-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
        if not jars.exists():
            partial = jars.with_name(f"{jars.name}.{os.getpid()}")
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            _run(["mvn", "-q", "-B", "-f", POM, goal, f"-DoutputDirectory={partial}"])
            with suppress(OSError):  # another process fetched them meanwhile
                partial.rename(jars)
        return jars


class Postgres(Service):
    user = "nobody" if IS_ROOT else None  # it refuses to run as root
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave

    def __init__(self, folder: Path, port: int = 54329) -> None:
        super().__init__(folder, port)

    @staticmethod
    def programs() -> Path | None:
        found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
        return next((Path(initdb).resolve().parent for initdb in found if initdb), None)

    @classmethod
    def missing(cls) -> str | None:
        return None if cls.programs() else "PostgreSQL's initdb is missing"

    def url(self, database: str = "postgres") -> str:
        password = (self.folder / "password").read_text()
        return f"postgresql://keepup:{password}@127.0.0.1:{self.port}/{database}"

    def command(self) -> list:
        data, password = self.folder / "data", self.folder / "password"
        if not data.exists():
            password.write_text(secrets.token_hex(12))
            if self.user:
                shutil.chown(self.folder, self.user)
                shutil.chown(password, self.user)
            options = ["-U", "keepup", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale"]
            initdb = [f"{self.programs()}/initdb", "-D", data, f"--pwfile={password}", *options]
            _run(initdb, user=self.user, cwd="/")
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [f"{self.programs()}/postgres", "-D", data, *options]

    def is_ready(self) -> bool:
        return "ready to accept connections" in self._log_file.read_text()

    def kill(self) -> None:
        """With its children: each is in a session of its own, and would hold the data folder."""
        if pid := self._pid():
            os.kill(pid, signal.SIGSTOP)
            children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout
            for child in children.split():
                os.kill(int(child), signal.SIGKILL)
        super().kill()


def main(action: str) -> None:
    # Under root the database runs as nobody, who may not be able to reach the checkout.
    checkout = hashlib.sha256(bytes(HOME)).hexdigest()[:8]
    data = Path(f"/var/tmp/keepup-postgres-{checkout}") if IS_ROOT else HOME / "postgres"
    kafka, postgres = Kafka(HOME / "kafka"), Postgres(data)
    if action == "stop":
        kafka.stop()
        postgres.stop()
        return
    if missing := kafka.missing() or postgres.missing():
        raise ServiceError(missing)
    kafka.start()
    postgres.start()
    print(f"export KEEPUP_KAFKA={kafka.address} KEEPUP_DB={postgres.url()}")


if __name__ == "__main__":
    if sys.argv[1:] not in (["start"], ["stop"]):
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except ServiceError as error:
        sys.exit(f"services: {error}")
