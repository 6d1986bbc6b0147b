"""The compose files, as Compose resolves them. No container is started."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import psycopg
import pytest

from tests.support.commands import Process, keepup, until

ROOT = Path(__file__).parents[2]
PASSWORDS = ("POSTGRES_PASSWORD", "READER_PASSWORD", "GRAFANA_PASSWORD")


@pytest.fixture(scope="module")
def resolve(require):
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    found = shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True)
    require((not found or found.returncode) and "Docker Compose is missing")

    def run(*files, **variables):
        named = [f"--file={ROOT / name}" for name in ("docker-compose.yml", *files)]
        arguments = [*command, *named, f"--env-file={os.devnull}", "config", "--format=json"]
        env = {key: os.environ[key] for key in ("PATH", "HOME")} | variables
        return json.loads(subprocess.check_output(arguments, env=env))["services"]

    return run


def test_ports_are_on_loopback_and_no_password_has_a_default(resolve):
    passwords = dict.fromkeys(PASSWORDS, "x")
    services = resolve("docker-compose.gpu.yml", **passwords)
    assert {port["host_ip"] for s in services.values() for port in s.get("ports", [])} == {
        "127.0.0.1"
    }
    assert [name for name, service in services.items() if "healthcheck" not in service] == [
        "produce"
    ]
    assert services["train"]["deploy"]["resources"]["reservations"]["devices"]
    for name in PASSWORDS:
        with pytest.raises(subprocess.CalledProcessError):
            resolve(**passwords | {name: ""})


def test_its_commands_and_variables_run_against_the_local_services(
    resolve, deployment, toy_model, toy_file, tmp_path
):
    server = deployment.postgres
    password = (server.folder / "password").read_text()
    variables = {"STREAM": deployment.stream, "MODEL": str(toy_model), "STAGE": "50"}
    variables |= {"DATA": str(tmp_path), "INPUT": toy_file.name, "SPEED": "100000"}
    services = resolve(**dict.fromkeys(PASSWORDS, password), **variables)
    psql = [server.programs() / "psql", deployment.url, "-v", "ON_ERROR_STOP=1", "-f"]
    script = services["postgres"]["volumes"][1]["source"]
    subprocess.run([*psql, script], env=services["postgres"]["environment"], check=True)

    def local(text):
        """Only host names and mounts change."""
        text = text.replace("kafka:19092", deployment.kafka.address)
        text = text.replace("postgres:5432/keepup", f"127.0.0.1:{server.port}/{deployment.stream}")
        return text.replace("/runs/", f"{tmp_path}/runs/").replace("/data/", f"{tmp_path}/")

    roles = {name: services[name] for name in ("produce", "cut", "train", "record")}
    env = {name: {k: local(v) for k, v in s["environment"].items()} for name, s in roles.items()}
    started = [Process(*map(local, role["command"]), env=env[name]) for name, role in roles.items()]
    try:
        until(lambda: deployment.has_saved(130))
        for name in ("cut", "train", "record"):
            check = roles[name]["healthcheck"]["test"][2:]
            assert "of 130 segments" in keepup(*map(local, check), env=env[name])
    finally:
        codes = [process.end().code for process in started]
    assert codes == [0, 0, 0, 0]
    with psycopg.connect(deployment.url, user="keepup_reader") as reader:
        assert reader.execute("SELECT count(*) FROM stages").fetchone() == (3,)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.execute("DELETE FROM segments")
