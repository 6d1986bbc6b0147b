"""Documents through the command and over HTTP."""

from contextlib import closing

from keepup.run.folder import Run
from keepup.run.shown import Shown
from keepup.run.watched_folder import Watcher
from tests.producers.test_documents import XLIFF
from tests.server.servers import sent
from tests.support.commands import attempt, keepup, until

SOURCE, OUTPUT = "the red house wants work", "le rouge maison veut travail"


def test_a_draft_is_never_learned_and_is_what_its_correction_is_scored_on(folder, tmp_path):
    unit = f'<trans-unit id="1"><source><g id="1">{SOURCE}</g></source></trans-unit>'
    (file := tmp_path / "a.xlf").write_text(XLIFF.format(unit))
    command = "translate", file, "--run", folder, "--out", (out := tmp_path / "out")
    keepup(*command)
    assert "exists already" in attempt(*command).refusal()
    run, draft = Run(folder, {}), (out / "a.xlf").read_text()
    with run.log() as log, run.interpreter(log) as interpreter, closing(Shown(folder)) as shown:
        watcher = Watcher(out, ("en", "fr"), log, interpreter, shown)
        watcher.step()
        assert sent(folder) == []
        confirmed = draft.replace("needs-review-translation", "translated")
        (out / "a.xlf").write_text(confirmed.replace("maison", "chambre"))
        watcher.step()
    assert [event["shown"] for event in sent(folder)] == [OUTPUT]


def test_a_document_over_http(client):
    file = {"file": ("é.md", f"# {SOURCE}\n\n    code\n".encode())}
    job = client.post("/v1/documents", files=file).json()
    until(lambda: client.get(f"/v1/documents/{job['id']}").json()["state"] == "done")
    assert client.get(f"/v1/documents/{job['id']}").json()["done"] == job["total"] == 1
    assert client.get(f"/v1/documents/{job['id']}/result").text == f"# {OUTPUT}\n\n    code\n"
    refused = client.post("/v1/documents", files={"file": ("../a.docx", b"x")})
    assert refused.json()["error"].startswith("a.docx: not a Word document")
