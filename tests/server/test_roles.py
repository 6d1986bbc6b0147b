"""Every route against every role, and against a key of another stream."""

import base64
import json
import re
import shutil
from contextlib import ExitStack

import pytest

from keepup.run import access_keys
from keepup.run.folder import Run
from tests.server.servers import Client, app_on, sent
from tests.support.commands import attempt, keepup

PAIR = {"source": "en", "target": "fr"}
LANGS = {"source_lang": "EN", "target_lang": "FR"}
FILE = {"file": ("a.txt", b"storm")}
TERMS = {"json": {"terms": [{"source": "storm", "target": "verglas"}]}}
CONTENT = {"json": PAIR | {"sentence": "storm", "translation": "verglas"}}
FEEDBACK = {"data": {"languagePairId": "run", "sourceText": "a", "suggestedTranslation": "b"}}
READER, TRANSLATOR, ADMIN = access_keys.ROLES
# The least role, and a request. The routes of OWN name no stream, and answer for the key's own.
ROUTES = {
    "POST /v1/translate": (READER, {"json": {"texts": ["storm"]}}),
    "POST /v1/edits": (
        TRANSLATOR,
        {"json": {"edits": [{"source": "a", "target": "b", "id": "1"}]}},
    ),
    "GET /health": (READER, {}),
    "GET /v1/glossary": (READER, {}),
    "PUT /v1/glossary": (ADMIN, TERMS),
    "POST /v1/glossary": (TRANSLATOR, TERMS),
    "DELETE /v1/glossary/{}": (TRANSLATOR, {}),
    "GET /v1/find": (TRANSLATOR, {}),
    "POST /v1/retract": (TRANSLATOR, {"json": {"ids": ["1"], "preview": True}}),
    "POST /v1/erase": (ADMIN, {"json": {"ids": ["1"], "preview": True}}),
    "GET /v1/status": (TRANSLATOR, {}),
    "GET /v1/authors": (ADMIN, {}),
    "GET /v1/history": (TRANSLATOR, {}),
    "POST /v1/rollback": (ADMIN, {"json": {"to": 1}}),
    "POST /v1/settings": (ADMIN, {"json": {"settings": {"decoding.beam": 2}}}),
    "POST /v1/import": (ADMIN, {"files": {"file": ("a.tsv", b"en\tfr\nred\trouge\n")}}),
    "POST /v1/backup": (ADMIN, {}),
    "POST /v1/documents": (READER, {"files": FILE}),
    "POST /v1/documents/sentences": (READER, {"files": FILE}),
    "POST /v1/documents/write": (READER, {"files": FILE, "data": {"translations": '["x"]'}}),
    "POST /v1/keys": (ADMIN, {"json": {"name": "new"}}),
    "GET /translate": (READER, {"params": PAIR | {"q": "storm"}}),
    "POST /translate": (READER, {"json": PAIR | {"q": "storm"}}),
    "POST /suggest": (TRANSLATOR, {"json": PAIR | {"q": "storm", "s": "verglas"}}),
    "POST /memories/content": (TRANSLATOR, CONTENT),
    "POST /memories/{}/content": (TRANSLATOR, CONTENT),
    "PUT /memories/{}/content": (TRANSLATOR, CONTENT),
    "POST /memories/{}/glossary": (TRANSLATOR, {"files": {"csv": ("a.csv", b"en,fr\na,b")}}),
    "POST /v2/translate": (READER, {"json": LANGS | {"text": ["storm"]}}),
    "POST /v2/glossaries": (TRANSLATOR, {"json": LANGS | {"name": "n", "entries": "a\tb"}}),
    "POST /v2/document": (READER, {"files": FILE, "data": LANGS}),
    "POST /api/v2/dictionaries/{}/term": (TRANSLATOR, {"data": {"source": "a", "target": "b"}}),
    "POST /api/v2/translations": (READER, {"data": {"languagePairId": "run", "input": "YQ=="}}),
    "POST /api/v2/feedback": (TRANSLATOR, FEEDBACK),
    "PUT /api/v2/feedback/{}": (TRANSLATOR, FEEDBACK),
    "GET /MtRestService/TranslateJson": (READER, {"params": {"input": "storm"}}),
    "POST /MtRestService/TranslatePost": (READER, {"params": {"input": "storm"}}),
    "POST /MtRestService/Customize": (TRANSLATOR, {"json": {"Input": []}}),
    "GET /MtRestService/GetLanguagePairModelTags": (READER, {}),
    "GET /MtRestService/CheckModelStatus": (READER, {}),
}
OWN = {
    READER: """GET /, GET /pages/{}, GET /openapi.json, GET /v1/me, GET /v1/documents/{},
        GET /v1/documents/{}/result, DELETE /v1/documents/{}, GET /languages, GET /memories,
        GET /translate/languages, GET /users/me, GET /v2/languages, POST /v2/languages,
        GET /v2/usage, POST /v2/usage, GET /v2/glossary-language-pairs, GET /v2/glossaries,
        GET /v2/glossaries/{}, GET /v2/glossaries/{}/entries, POST /v2/document/{},
        POST /v2/document/{}/result, GET /api/v2/language-pairs, GET /api/v2/dictionaries,
        GET /api/v2/users/me/permissions, GET /api/v2/translations/{}, GET /metrics,
        GET /api/v2/translations/{}/download, GET /MtRestService/ListSupportedLanguagePairs,
        POST /MtRestService/PreOrderBatch, GET /dashboard/{}""",
    TRANSLATOR: """POST /memories, DELETE /memories/{}, DELETE /v2/glossaries/{}, GET /dashboard,
        GET /dashboard/data, GET /dashboard/data/term, GET /dashboard/numbers.csv""",
    ADMIN: "GET /v1/keys, DELETE /v1/keys/{}",
}
OWN = {route: (role, {}) for role, routes in OWN.items() for route in re.split(r",\s+", routes)}


@pytest.fixture
def bureau(folder):
    """Two streams of one pair. Each role has a key to the first, and a stranger to the second."""
    other = shutil.copytree(folder, folder.with_name("secret"))
    stored = json.loads((other / "run.json").read_text())
    stored["settings"]["stream"] = "secret"
    (other / "run.json").write_text(json.dumps(stored))
    keys = {role: access_keys.add([Run(folder, {})], role, role) for role in access_keys.ROLES}
    keys["stranger"] = access_keys.add([Run(other, {})], "stranger", ADMIN)
    with ExitStack() as stack:
        nobody = stack.enter_context(app_on(folder, other, token="sesame"))
        keys["token"] = "sesame"
        yield {None: nobody} | {
            name: stack.enter_context(Client(nobody.address, key)) for name, key in keys.items()
        }


def table_of(app):
    from fastapi.routing import iter_route_contexts

    return {
        f"{method} {re.sub(r'{[^}]*}', '{}', route.path)}".replace("/MTR", "/MtR")
        for route in iter_route_contexts(app.routes)
        for method in route.methods - {"HEAD"}
    }


def ask(client, route, request, **headers):
    method, path = route.replace("{}", "run").split()
    return client.request(method, path, headers=headers, **request)


def test_every_route_against_every_role(bureau, folder):
    assert table_of(bureau[None].app) == {*ROUTES, *OWN}
    for route, (least, request) in (ROUTES | OWN).items():
        wanted = 200 if route == "GET /languages" else 403 if " /v2/" in route else 401
        assert ask(bureau[None], route, request).status_code == wanted, route
        for role in access_keys.ROLES:
            answer = ask(bureau[role], route, request)
            allowed = access_keys.ROLES.index(role) >= access_keys.ROLES.index(least)
            assert (answer.status_code == 403) != allowed, (route, role, answer.text)
            assert answer.status_code < 500, (route, answer.text)
            assert "secret" not in answer.text or "/pages/" in route, route
    before = sent(folder)
    for route, (_, request) in ROUTES.items():
        answer = ask(bureau["stranger"], route, request, **{"Keepup-Stream": "run"})
        assert answer.status_code == 404, (route, answer.text)
    for route in OWN.keys() - {"GET /openapi.json"}:
        answer = ask(bureau["stranger"], route, {})
        assert not re.search('[:=]"run"|verglas|petit scrutin', answer.text), route
    assert sent(folder) == before


def test_a_stream_is_found_by_key_or_name_and_never_guessed(bureau):
    token, edit = bureau["token"], {"edits": [{"source": "storm", "target": "X", "author": "Ève"}]}
    assert "name one of run, secret" in token.post("/v1/edits", json=edit).json()["error"]
    assert token.post("/v1/edits", json=edit | {"stream": "secret"}).status_code == 202
    assert bureau["stranger"].translate("storm") == ["X"] != bureau[READER].translate("storm")
    bureau[TRANSLATOR].post("/v1/edits", json=edit)
    for stream, author in ("secret", "Ève"), ("run", TRANSLATOR):
        found = token.get("/v1/find", params={"stream": stream, "text": "STORM"}).json()["pairs"]
        assert [pair["author"] for pair in found] == [author]
    assert [each["stream"] for each in token.health()["streams"]] == ["run", "secret"]
    job = bureau[READER].post("/v1/documents", files=FILE).json()["id"]
    assert bureau[ADMIN].get(f"/v1/documents/{job}").status_code == 404
    tags = token.get("/MtRestService/GetLanguagePairModelTags?srcLangCode=eng&trgLangCode=fre")
    assert tags.json() == ["run", "secret"]


def test_a_translator_takes_back_only_her_own_and_what_she_revised_returns(bureau):
    bureau[ADMIN].teach("storm", "orage fort", id="a")
    assert bureau[TRANSLATOR].post("/v1/retract", json={"ids": ["a"]}).status_code == 400
    assert bureau[TRANSLATOR].post("/v1/retract", json={"author": ADMIN}).status_code == 403
    bureau[TRANSLATOR].teach("storm", "verglas", id="a")
    assert bureau[TRANSLATOR].post("/v1/retract", json={"ids": ["a"]}).json()["count"] == 1
    assert bureau[READER].translate("storm") == ["orage fort"]


def test_keys_are_hashed_and_revoked_at_once_and_the_server_stays_closed(client, folder):
    key = keepup("key", "add", "Ève Roy", "--run", folder, "--role", "Reader").strip()
    stored = (folder / "access.json").read_text()
    assert key not in stored and (folder / "access.json").stat().st_mode & 0o077 == 0
    assert keepup("key", "list", "--run", folder).startswith("Ève Roy\treader\t")
    assert "revoke that one" in attempt("key", "add", "ève roy", "--run", folder).refusal()
    basic = {"Authorization": "Basic " + base64.b64encode(f"{key}:".encode()).decode()}
    assert client.get("/v1/me", headers=basic).json()["name"] == "Ève Roy"
    stolen = {"Cookie": f"keepup-{client.base_url.port}={json.loads(stored)[0]['digest']}"}
    assert client.get("/v1/me", headers=stolen).status_code == 401
    keepup("key", "revoke", "Ève Roy", "--run", folder)
    assert [client.get("/v1/me", headers=h).status_code for h in (basic, {})] == [401, 401]


def test_a_request_may_ask_that_nothing_be_kept(client, folder):
    client.post("/v1/translate", json={"texts": ["red storm"], "keep": False})
    client.get("/translate?q=red vote&target=fr", headers={"Cache-Control": "no-store"})
    client.translate("red bill")
    client.teach_all((f"red {word}", "x") for word in ("storm", "vote", "bill"))
    assert ["served" in event for event in sent(folder)] == [False, False, True]


def test_health_fails_without_the_recorder_or_a_translation(client, monkeypatch):
    def state():
        alert = re.search(r"keepup_alert_server{.*} (\d)", client.get("/metrics").text)[1]
        return (answer := client.get("/health")).status_code, answer.json()["status"], alert

    client.streams.stopped_roles = ["train"]
    assert state() == (200, "degraded", "0")
    client.streams.stopped_roles = ["record"]
    assert state() == (503, "failing", "1")
    client.streams.stopped_roles = []
    with monkeypatch.context() as patch:
        patch.setattr("keepup.run.live.Moment.answer", lambda *_: 1 / 0)
        with Client(client.address) as other:
            assert other.post("/v1/translate", json={"texts": ["a"]}).status_code == 500
        assert state() == (503, "failing", "1")
    assert client.health()["status"] == "ok"
