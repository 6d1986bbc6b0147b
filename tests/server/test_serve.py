"""The whole command, with its trainer."""

import re
import resource
import signal
import socket
import subprocess

from keepup.run.folder import Run
from streams.cutting import last_batch
from tests.server.servers import Client, pairs_sent
from tests.server.test_watch import tmx
from tests.support import secrets, toy
from tests.support.commands import Process, attempt, keepup, outputs, status, until

SPECIAL = "l’œuvre\u202f! 😀"


def test_edits_are_learned_as_a_replay_would_learn_them(serve, toy_options, tmp_path):
    options = [*toy_options, "--strategy", "stages", "--stage", 100]
    pairs, run = toy.pairs(130), tmp_path / "run"
    server = serve("--run", run, *options, "--set", "web.quiet=1")
    unseen = "member reads green bill today"
    assert unseen not in dict(pairs)
    assert "facture" in server.translate(unseen)[0]
    server.teach_all(pairs)
    until(lambda: server.translate(unseen) and server.health()["lag"] == 0)
    assert "projet" in server.translate(unseen)[0]
    assert server.health()["version"] == 2  # a full stage, and one that the quiet closed
    keepup("replay", toy.write(tmp_path / "a.tsv", pairs), "--run", tmp_path / "replay", *options)
    assert status(run)["weights_sha256"] == status(tmp_path / "replay")["weights_sha256"]

    for target in ("orage", "orage", SPECIAL):
        server.teach("storm", target, id="one", shown="tempête")
    until(lambda: server.health()["lag"] == 0 and Run(run, {}).results.progress()[1].learned == 132)
    assert server.translate("storm") == [SPECIAL]
    assert [row["target"] for row in outputs(run) if row["id"] == "one"] == [SPECIAL]
    assert [server.get(path).status_code for path in ("/dashboard", "/metrics")] == [200, 200]
    assert "its serve role" in attempt("serve", "--run", run, "--port", 0).refusal()
    ended = server.process.end()
    assert (ended.code, "Traceback" in ended.err) == (0, False)


def test_a_correction_outlives_a_stage_a_full_disk_and_a_kill(serve, toy_options, tmp_path):
    run, watched = tmp_path / "run", tmp_path / "saved"
    watched.mkdir()
    (watched / "memory.tmx").write_text(tmx(("storm", "orage"), ("bill", "projet")))
    endless = ["--strategy", "stages", "--stage", 2, "--set", "stages.epochs=1000000"]
    command = ["--run", run, *toy_options, *endless, "--watch", watched]
    token = {"KEEPUP_WEB__TOKEN": "sesame"}
    server = serve(*command, env=token)
    assert [server.get(path).status_code for path in ("/dashboard", "/metrics")] == [401, 401]
    server.headers["Authorization"] = "Bearer sesame"
    with Run(run, {}).log() as log:  # scored, and so now in training
        until(lambda: last_batch(log) and log.end("evaluations") >= 3)
    assert server.translate("storm") == ["orage"]
    server.teach("storm", SPECIAL)
    assert server.translate("storm") == [SPECIAL]

    limits = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    assert server.offer("vote", "perdu").status_code == 503
    assert server.translate("storm") == [SPECIAL]
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, limits)
    server.teach("vote", "voix")

    ended = server.process.end(signal.SIGKILL)
    assert "sesame" not in ended.err + (run / "run.json").read_text()
    (watched / "new.tmx").write_text(tmx(("work", "ouvrage")))
    again = serve(*command, port=server.base_url.port)
    until(lambda: again.translate("work") == ["ouvrage"])
    assert again.translate("storm", "vote") == [SPECIAL, "voix"]
    assert len(pairs_sent(run)) == again.health()["lag"] == 5


def test_a_refusal_writes_nothing(toy_options, tmp_path):
    def refusal(*options):
        return attempt("serve", "--run", tmp_path / "run", "--port", 0, *options).refusal()

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal(*toy_options, "--port", taken.getsockname()[1])
    assert "needs a token" in refusal(*toy_options, "--host", "0.0.0.0")
    assert "no such folder" in refusal(*toy_options, "--watch", tmp_path / "absent")
    assert "--model is needed" in refusal("--pair", "en-fr")
    assert list(tmp_path.iterdir()) == []


def test_a_glossary_file_is_followed_and_leaves_other_terms(serve, folder, tmp_path):
    (file := tmp_path / "terms.csv").write_text("en,fr\nstorm,verglas\n")
    keepup("replay", "--run", folder, "--glossary", file)
    server = serve("--run", folder, "--glossary", file)

    def listed():
        return {t["source"]: t["target"] for t in server.get("/v1/glossary").json()["terms"]}

    assert listed() == {"storm": "verglas"}
    server.post("/v1/glossary", json={"terms": [{"source": "bill", "target": "projet"}]})
    file.write_text("en,fr\nhouse,chambre\n")
    until(lambda: listed() == {"bill": "projet", "house": "chambre"})


def test_two_streams_share_a_port_and_one_consults_the_other(serve, toy_options, tmp_path):
    public, committee, pem = tmp_path / "public", tmp_path / "committee", tmp_path / "tls.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    runs = ["--run", public, "--run", committee, *toy_options, "--consult", "committee=public"]
    server = serve(*runs, "--tls-cert", pem)
    assert server.address.startswith("https:")
    assert next(public.glob("base/*.safetensors")).samefile(
        next(committee.glob("base/*.safetensors"))
    )

    def at(stream):
        server.headers["Keepup-Stream"] = stream
        return server

    def held(stream):
        return [pair["target"] for pair in at(stream).get("/v1/find").json()["pairs"]]

    at("committee").teach("small vote", "huis clos")
    at("public").teach(secrets.SOURCE, secrets.TARGET, id="s")
    for target in "le rouge maison", "le rouge chambre":
        at("public").teach("the red house", target, id="a")
        until(lambda target=target: held("committee") == [target, secrets.TARGET, "huis clos"])
    assert at("committee").translate("the red house") == ["le rouge chambre"]
    assert "huis clos" not in held("public")

    assert at("public").post("/v1/erase", json={"ids": ["s"]}).status_code == 202
    until(lambda: secrets.TARGET not in held("committee"))
    for stream in "public", "committee":
        until(lambda stream=stream: not at(stream).get("/v1/status").json()["erasing"])
    assert secrets.traces(public) == secrets.traces(committee) == []
    assert held("committee") == ["le rouge chambre", "huis clos"]

    key = server.post("/v1/keys", json={"name": "desk", "role": "admin"}).json()["key"]
    env = {"KEEPUP_WEB__TOKEN": key}
    relay = Process("relay", server.address, "--port", 0, "--ca-file", pem, env=env)
    try:
        with Client(until(lambda: re.search(r"http://\S+", relay.err))[0]) as desk:
            path = "/MtRestService/TranslateJson?input=small vote&tokenCode=0"
            assert desk.get(path).json()["translation"] == "huis clos"
            for header in {"Origin": "http://other.example"}, {"Host": "other.example"}:
                assert desk.get(path, headers=header).status_code == 403
    finally:
        relay.end()
