"""The whole command, with its trainer."""

import resource
import shutil
import signal
import socket

from keepup.run.folder import Run
from streams.cutting import last_batch
from tests.server.servers import pairs_sent
from tests.server.test_watch import tmx
from tests.support import toy
from tests.support.commands import attempt, keepup, outputs, status, until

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


def test_the_page_in_a_browser(start, require):
    from playwright.sync_api import expect, sync_playwright

    require(not shutil.which("chromium") and "chromium is missing")
    client, other_site = start(token="sesame"), start()
    fixed = f"<img src=x onerror=alert(1)> {SPECIAL}"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{client.address}/?token=sesame")
        assert "sesame" not in page.url
        page.get_by_label("Source").fill("the red house wants work")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Translation")).to_have_value("le rouge maison veut travail")
        page.get_by_label("Translation").fill(fixed)
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#saved ins")).to_have_text(fixed)
        expect(page.locator("#state")).to_contain_text("1 waiting")
        page.get_by_label("Translation").clear()
        page.get_by_role("button", name="Translate").click()
        expect(page.get_by_label("Translation")).to_have_value(fixed)
        # Another port is another origin, to which the browser would lend our cookie.
        page.goto(f"{other_site.address}/health")
        with page.expect_request("**/v1/edits"):
            page.evaluate(
                """address => fetch(address, {
                    method: "POST", mode: "no-cors", credentials: "include",
                    body: '{"edits": [{"source": "a", "target": "b"}]}',
                }).catch(() => null)""",
                f"{client.address}/v1/edits",
            )
    assert other_site.health()["lag"] == 1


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
