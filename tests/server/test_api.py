import asyncio
import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import jsonschema
import pytest

from keepup.run.folder import Run
from keepup.run.live import Moment
from keepup.server import scheduler
from tests.server.servers import app_on, pairs_sent, sent
from tests.support import toy
from tests.support.commands import keepup, outputs, until

SPECIAL = "l’œuvre\u202f! 😀"


def test_a_correction_comes_back_at_once_and_intact(client, folder):
    answer = client.post("/v1/translate", json={"texts": ["the red house wants work"]}).json()
    assert (answer["translations"], answer["version"]) == (["le rouge maison veut travail"], 1)
    first = client.teach("the red house wants work", SPECIAL, shown=answer["translations"][0])
    assert client.translate("the red house wants work") == [SPECIAL]
    assert client.teach("storm", "verglas") != first
    assert sent(folder)[0]["shown"] == "le rouge maison veut travail"
    assert [client.health()[key] for key in ("status", "version", "lag")] == ["ok", 1, 2]


def test_tags_are_not_learned_and_come_back_where_the_translator_put_them(client, folder):
    source, target = "the <b>red</b> house &amp; <x/>work", "<x/>œuvre &amp; chambre <b>rouge</b>"
    client.teach(source, target, id="a", shown="le <b>rouge</b>")
    assert pairs_sent(folder) == [("the red house & work", "œuvre & chambre rouge")]
    assert sent(folder)[0]["shown"] == "le rouge"
    with app_on(folder) as restarted:
        assert restarted.translate(source, "the red house & work", "<x/>") == [
            target,
            "œuvre & chambre rouge",
            "<x/>",
        ]
    client.teach("the red house & work", "autre", id="a")
    (revised,) = client.translate(source)
    assert "autre" in revised
    assert [revised.count(tag) for tag in ("<b>", "</b>", "<x/>")] == [1, 1, 1]


def test_an_edit_that_only_removes_tags_is_heeded(client):
    for target in ("le 1<sup>er</sup>", "le 1er"):
        client.teach("the 1st", target)
        assert client.translate("the 1st") == [target]


def test_the_model_translates_around_tags(client, folder):
    source = "<p>the <b>green storm</b> wants work</p>"
    wanted = "<p>le <b>vert orage</b> veut travail</p>"
    assert client.translate(source) == [wanted]
    lines = keepup("translate", "--run", folder, stdin=f"{source}\n\nthe red house wants work\n")
    assert lines == f"{wanted}\n\nle rouge maison veut travail\n"


def test_bad_requests_are_refused_by_field_and_teach_nothing(client, folder):
    good = {"source": "a", "target": "b"}
    cases = [
        ("translate", {}, 400, "texts: missing"),
        ("translate", {"texts": []}, 400, "texts: empty"),
        ("translate", {"texts": ["a", " \n"]}, 400, "texts[1]: empty"),
        ("translate", {"texts": [1]}, 400, "texts[0]: Input should be a valid string"),
        ("translate", {"texts": ["\ud800"]}, 400, "texts[0]: broken Unicode"),
        ("translate", b'{"texts": ["caf\xe9"]}', 400, "texts[0]: broken Unicode"),
        ("translate", {"texts": ["a" * 10_001]}, 413, "texts[0]: over 10,000 characters"),
        ("translate", {"texts": ["a"] * 1001}, 413, "texts: over 1,000"),
        ("translate", {"texts": ["a"], "to": "de"}, 400, "to: no such field"),
        ("translate", {"texts": ["a"], "pair": "en-de"}, 400, "en to fr, not en to de"),
        ("translate", {"texts": ["a"], "pair": "?"}, 400, "pair:"),
        ("translate", {"texts": ["a"], "\ud800": 1}, 400, "broken Unicode"),
        ("translate", b"{", 400, "body: neither JSON"),
        ("translate", b"[" * 100_000, 400, "body: neither JSON"),
        ("translate", [], 400, "body: not a JSON object"),
        ("edits", {"edits": [good, good | {"target": ""}]}, 400, "edits[1].target: empty"),
        ("edits", {"edits": [good | {"source": "<b></b>"}]}, 400, "source: empty, but for"),
        ("edits", {"edits": [good | {"source": "a\0"}]}, 400, "source: holds a NUL"),
        ("edits", {"edits": [good | {"shown": "\udc00"}]}, 400, "shown: broken Unicode"),
        ("edits", {"edits": [good | {"id": "\udc00"}]}, 400, "id: broken Unicode"),
        ("edits", {"edits": [good | {"id": "i" * 201}]}, 413, "id: over 200"),
        ("edits", {"edits": [good] * 1001}, 413, "edits: over 1,000"),
        ("edits", b" " * (11 << 20), 413, "body: over 10 MB"),
    ]
    for route, body, status, message in cases:
        content = body if isinstance(body, bytes) else json.dumps(body)
        answer = client.post(f"/v1/{route}", content=content)
        assert (answer.status_code, message in answer.json()["error"]) == (status, True), message
    unannounced = client.post("/v1/edits", content=(b" " * (1 << 20) for _ in range(11)))
    assert unannounced.status_code == 413
    assert sent(folder) == []


def test_requests_at_the_limits_are_answered_in_order(client):
    pairs = [(f"{n} {source}", target) for n, (source, target) in enumerate(toy.pairs(999))]
    pairs.append(("é" * 10_000, "😀" * 10_000))
    client.teach_all(pairs)
    sources, targets = zip(*pairs, strict=True)
    assert client.translate(*sources) == list(targets)


def test_json_as_curl_sends_it_and_a_pair_with_regions(client):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    body = '{"texts": ["the member reads the bill"], "pair": "EN_ca:fr-CA"}'
    assert client.post("/v1/translate", content=body, headers=form).status_code == 200


def test_openapi_describes_what_is_taken_and_given(client):
    document = client.get("/openapi.json").json()
    glossary = "/v1/glossary", "/v1/glossary/{source}"
    assert set(document["paths"]) > {"/v1/translate", "/v1/erase", "/v1/keys", "/health", *glossary}
    assert {path.split("/")[1] for path in document["paths"]} == {"v1", "health"}
    operation = document["paths"]["/v1/edits"]["post"]
    takes = operation["requestBody"]["content"]["application/json"]["schema"]
    body = {"edits": [{"source": "a", "target": "b", "id": "1", "shown": "c"}]}
    jsonschema.validate(body, takes)
    with pytest.raises(jsonschema.ValidationError, match="target"):
        jsonschema.validate({"edits": [{"source": "a"}]}, takes)
    gives = operation["responses"]["202"]["content"]["application/json"]["schema"]
    jsonschema.validate(client.post("/v1/edits", json=body).json(), document | gives)


@pytest.fixture
def held(monkeypatch):
    """The model's batches, each of which waits for `release`."""

    class Held(list):
        release = threading.Event()

    batches, real = Held(), Moment.answer

    def translate(served, texts, terms):
        batches.append(texts)
        assert batches.release.wait(30)
        return real(served, texts)

    monkeypatch.setattr(Moment, "answer", translate)
    return batches


def test_waiting_requests_share_a_batch_and_edits_do_not_wait(client, held):
    sources = [source for source, _ in toy.pairs(9, toy.OLD)]
    with ThreadPoolExecutor(9) as pool:
        answers = [pool.submit(client.translate, sources[0])]
        until(lambda: held)
        answers += [pool.submit(client.translate, source) for source in sources[1:]]
        client.teach(sources[5], "corrigé")
        assert client.health()["lag"] == 1
        time.sleep(0.5)
        held.release.set()
    assert len(held) < 5
    assert answers[5].result() == ["corrigé"]
    assert [answer.result()[0] for answer in answers[1:]] == client.translate(*sources[1:])


def test_a_short_request_does_not_wait_for_a_long_text(client, monkeypatch):
    begun, release, real = threading.Event(), threading.Event(), Moment.answer

    def translate(moment, texts, terms):
        if texts[0][0] != "vote":
            begun.set()
            assert release.wait(30)
        return real(moment, texts)

    monkeypatch.setattr(Moment, "answer", translate)
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(client.translate, "the red house wants work. " * 30)
        assert begun.wait(30)
        assert client.translate("vote") and not long.done()
        release.set()
    assert long.result()


def test_a_text_that_fails_takes_no_other_request_with_it(client, held, monkeypatch):
    holding = Moment.answer

    def translate(moment, texts, terms):
        if any(text == "poison" for text, *_ in texts):
            raise ValueError("a fault")
        return holding(moment, texts, terms)

    monkeypatch.setattr(Moment, "answer", translate)
    with ThreadPoolExecutor(4) as pool:
        pool.submit(client.translate, "vote")
        until(lambda: held)
        asked = [{"texts": [text]} for text in ("red", "poison", "green")]
        answers = [pool.submit(client.post, "/v1/translate", json=each) for each in asked]
        time.sleep(0.5)
        held.release.set()
    assert [answer.result().status_code for answer in answers] == [200, 500, 200]


def test_a_log_that_does_not_answer_is_a_503_within_five_seconds(client, folder):
    with closing(sqlite3.connect(folder / "log.sqlite")) as other, ThreadPoolExecutor(3) as pool:
        other.execute("BEGIN IMMEDIATE")
        answers = list(pool.map(client.offer, ["storm"] * 3, "abc"))
        assert client.translate("the red house wants work") == ["le rouge maison veut travail"]
    assert {(a.status_code, a.elapsed.total_seconds() < 5) for a in answers} == {(503, True)}
    client.teach("storm", "last")
    assert client.translate("storm") == ["last"]


def test_a_deleted_log_is_never_a_202(client, folder):
    (folder / "log.sqlite").unlink()
    answer = client.offer("storm", "verglas")
    assert (answer.status_code, "deleted" in answer.text) == (503, True)


def test_a_correction_from_any_protocol_is_scored_on_what_was_served(client, folder):
    client.teach("red vote", "FIRST WORDING", id="x")
    assert client.translate("red vote") == ["FIRST WORDING"]
    with Run(folder, {}).log() as log:  # so that the trainer would say otherwise
        log.append("segments", [(None, b'{"type": "retract", "id": "x"}')])
    for wording in ("LAST WORDING", "UNASKED"):
        suggestion = {"q": "red vote", "s": wording, "source": "en", "target": "fr"}
        client.post("/suggest", json=suggestion).raise_for_status()
    assert [edit.get("shown") for edit in sent(folder)] == [None, "FIRST WORDING", None]
    with Run(folder, {}).log() as log:
        log.append("segments", [(None, b'{"type": "flush"}')])
    keepup("replay", "--run", folder)
    assert [row["output"] for row in outputs(folder)[-2:]] == ["FIRST WORDING", "LAST WORDING"]


def test_a_worker_is_crowded_for_a_while_after_a_job_has_had_to_queue(monkeypatch):
    async def crowded(jobs):
        await asyncio.gather(*map(worker.do, range(jobs)))
        return worker.is_crowded()

    clock = [100.0]
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    with closing(scheduler.Worker(list)) as worker:
        assert [asyncio.run(crowded(jobs)) for jobs in (1, 1, 2, 1)] == [False, False, True, True]
        clock[0] += scheduler.CROWDED_FOR
        assert not worker.is_crowded()
