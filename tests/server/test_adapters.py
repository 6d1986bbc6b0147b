"""LibreTranslate and ModernMT by their real clients; the rest as their sources send it."""

import base64
import re

import deepl
import pytest
from libretranslate_aio import LibreTranslate
from libretranslate_aio.exceptions import BadRequestError, LibreTranslateError
from modernmt import ModernMT
from modernmt.modernmt import ModernMTException

from tests.server.servers import pairs_sent, sent

SOURCE, OUTPUT = "the red house wants work", "le rouge maison veut travail"
FIXED = "l’œuvre\u202f! 😀 & a+b"


def test_libretranslates_client(start, folder):
    address = start(token="sesame").address
    with LibreTranslate(address, api_key="sesame") as libre:
        assert libre.translate(SOURCE, "en", "fr").translated_text == OUTPUT
        assert libre.suggest(SOURCE, FIXED, "en-CA", "FR_ca")
        assert libre.translate([SOURCE, SOURCE], "auto", "fr").translated_text == [FIXED] * 2
        as_html = libre.translate(SOURCE, "en", "fr", format="html").translated_text
        assert as_html == FIXED.replace("&", "&amp;")
        with pytest.raises(BadRequestError, match="en to fr, not fr to en"):
            libre.suggest("a", "b", "fr", "en")
        with pytest.raises(BadRequestError, match="s: empty"):
            libre.suggest("a", "", "en", "fr")
    with LibreTranslate(address) as libre, pytest.raises(LibreTranslateError, match="token"):
        libre.suggest("a", "b", "en", "fr")
    with LibreTranslate(start().address) as libre:
        assert libre.health()
        assert [(e.code, e.targets) for e in libre.languages()] == [("en", ["fr"]), ("fr", [])]
    assert pairs_sent(folder) == [(SOURCE, FIXED)]


def test_libretranslate_in_json_and_multipart(client):
    answer = client.post("/translate", json={"q": [SOURCE], "source": "en", "target": "fr"})
    assert answer.json() == {"translatedText": [OUTPUT]}
    parts = {"q": (None, SOURCE), "target": (None, "fr")}
    assert client.post("/translate", files=parts).json() == {"translatedText": OUTPUT}
    for answer in (
        client.post("/translate", files=parts | {"q": (None, b"caf\xe9")}),
        client.post("/translate?target=fr&q=caf%E9"),
    ):
        assert answer.json()["error"].startswith("q[0]: broken Unicode")
    assert client.post("/translate", data={"q": ["a"] * 5000, "target": "fr"}).status_code == 413
    broken = {"Content-Type": "multipart/form-data"}
    assert client.post("/translate", content="q", headers=broken).status_code == 400


def modernmt(address, key):
    client = ModernMT(key)
    client._ModernMT__base_url = address
    return client


def test_modernmts_client(start, folder):
    address = start(token="sesame").address
    mmt = modernmt(address, "sesame")
    assert mmt.list_supported_languages() == ["en", "fr"]
    assert mmt.me().name == "keepup"
    answer = mmt.translate("en", "fr", SOURCE)
    assert (answer.translation, answer.characters) == (OUTPUT, len(SOURCE))
    job = mmt.memories.add(7, "en-US", "fr-CA", SOURCE, "premier", tuid="u1")
    assert (job.memory, job.size, job.progress) == (7, 1, 1)
    mmt.memories.replace(7, "u1", "en", "fr", SOURCE, FIXED)
    assert [each.translation for each in mmt.translate(None, "fr", [SOURCE])] == [FIXED]
    with pytest.raises(ModernMTException, match="not en to de"):
        mmt.translate("en", "de", SOURCE)
    with pytest.raises(ModernMTException, match="Not Found"):
        mmt.memories.delete(7)
    with pytest.raises(ModernMTException, match="token"):
        modernmt(address, "wrong").memories.add(7, "en", "fr", "a", "b")
    assert [event["id"] for event in sent(folder)] == ["7/u1"] * 2


def test_modernmt_as_matecat_and_weblate_call_it(client, folder):
    def matecat(verb, path, **form):
        form |= {"source": "en-US", "target": "fr-FR"}
        return client.post(path, data=form, headers={"X-HTTP-Method-Override": verb}).json()

    edit = {"sentence": '<g id="1">storm</g>', "translation": '<g id="1">verglas</g>'}
    assert matecat("POST", "/memories/content", memories="x_mm-1", **edit)["status"] == 200
    assert matecat("PUT", "/memories/x_mm-1/content", tuid="5:6", **edit)["status"] == 200
    assert matecat("DELETE", "/memories/x_mm-1/content", **edit)["status"] == 405
    assert pairs_sent(folder) == [("storm", "verglas")] * 2
    answer = matecat("GET", "/translate", q=edit["sentence"])
    assert answer["data"]["translation"] == edit["translation"]
    assert client.get("/languages", headers={"MMT-ApiKey": "k"}).json()["data"] == {"en": ["fr"]}
    answer = client.get("/translate", params={"q": "storm", "source": "en", "target": "fr"})
    assert answer.json()["data"]["translation"] == "verglas"


@pytest.mark.parametrize("prefix", ["/MtRestService", "/MTRestService"])
def test_opus_cat(client, folder, prefix):
    query = {"tokenCode": "0", "srcLangCode": "en", "trgLangCode": "fr", "modelTag": ""}

    def get(name, **more):
        return client.get(f"{prefix}/{name}", params=query | more).json()

    assert get("ListSupportedLanguagePairs") == ["en-fr"]
    assert get("GetLanguagePairModelTags") == []
    assert "ready" in get("CheckModelStatus")
    assert client.post(f"{prefix}/PreOrderBatch", params=query, json=[SOURCE]).status_code == 200
    assert get("TranslateJson", input=SOURCE)["translation"] == OUTPUT
    answer = client.post(f"{prefix}/TranslatePost", params=query | {"input": SOURCE})
    assert answer.json()["translation"] == OUTPUT
    assert "not en to de" in get("TranslateJson", input=SOURCE, trgLangCode="de")["error"]
    job = {
        "Input": [{"Source": SOURCE, "Target": FIXED}],
        "Validation": [{"Source": "é" * 10_000, "Target": "long"}],
        "UniqueNewSegments": [],
    }
    for _ in range(2):
        assert client.post(f"{prefix}/Customize", params=query, json=job).status_code == 200
    assert len({event["id"] for event in sent(folder)}) == 2
    assert get("TranslateJson", input="é" * 10_000)["translation"] == "long"
    answer = get("TranslateJson", input=SOURCE)
    assert "".join(answer["SegmentedTranslation"]).replace("▁", " ").strip() == FIXED
    links = answer["SegmentedAlignmentSourceToTarget"]
    assert len(links) == len(answer["SegmentedSourceSentence"])
    assert max(links.values())[0] < len(answer["SegmentedTranslation"])


def test_trados_tag_words_and_empty_texts(client, folder):
    def get(text):
        return client.get("/MtRestService/TranslateJson", params={"input": text}).json()

    answer = get("the TAGPAIRSTART red TAGPAIREND house PLACEHOLDER wants work")
    assert answer["translation"] == OUTPUT and len(answer["SegmentedSourceSentence"]) == 5
    assert get("")["translation"] == get("PLACEHOLDER")["translation"] == ""
    pairs = [("PLACEHOLDER storm", "PLACEHOLDER grain"), ("vote", ""), ("PLACEHOLDER", "x")]
    job = {"Input": [{"Source": source, "Target": target} for source, target in pairs]}
    assert client.post("/MtRestService/Customize", json=job).status_code == 200
    assert pairs_sent(folder) == [("storm", "grain")]


def test_matecats_edit_counts_once_for_all_its_keys(client):
    for tuid in {"tuid": "5:6"}, {}:
        for memory in "x_mm-1", "x_mm-2":
            edit = {
                "source": "en",
                "target": "fr",
                "sentence": f"storm {len(tuid)}",
                "translation": "a",
            }
            client.post(f"/memories/{memory}/content", data=edit | tuid).raise_for_status()
    assert len(client.get("/v1/find?text=storm").json()["pairs"]) == 2


def test_only_weblates_probe_is_answered_in_a_pair_that_we_lack(client):
    def status(text):
        return client.post("/translate", json={"q": [text], "source": "en", "target": "de"})

    assert (status("test").json(), status("storm").status_code) == (
        {"translatedText": ["Test"]},
        400,
    )
    assert "[X6X]" in client.translate("the red [X6X] wants work")[0]


def test_deepls_client(start, tmp_path):
    address = start(token="sesame").address
    client = deepl.DeepLClient("sesame", server_url=address)
    assert client.get_usage().character.count == 0
    assert [r.text for r in client.translate_text([SOURCE], target_lang="FR")] == [OUTPUT]
    terms = client.create_glossary("mine", "EN", "FR", {"house": "orage"})
    assert [each.name for each in client.list_glossaries()] == ["mine"]
    assert client.get_glossary_entries(terms) == {"house": "orage"}
    languages = {"source_lang": "EN", "target_lang": "FR"}
    client.delete_glossary(terms)
    assert client.list_glossaries() == []
    (tmp_path / "a.html").write_text(f"<p>{SOURCE}</p>")
    client.translate_document_from_filepath(tmp_path / "a.html", tmp_path / "b.html", **languages)
    assert (tmp_path / "b.html").read_text() == f"<p>{OUTPUT}</p>"
    with pytest.raises(deepl.DeepLException, match="not en to DE"):
        client.translate_text(SOURCE, target_lang="DE")
    with pytest.raises(deepl.AuthorizationException):
        deepl.DeepLClient("wrong", server_url=address).get_usage()


def test_language_weaver_edge_as_its_trados_plug_in_calls_it(start, folder):
    client = start(token="sesame")
    client.auth = "sesame", ""
    (pair,) = client.get("/api/v2/language-pairs").json()["languagePairs"]
    assert (pair["sourceLanguageId"], pair["targetLanguageId"]) == ("eng", "fra")
    form = {"languagePairId": pair["languagePairId"]}
    xliff = f"""<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2"><file><body>
        <trans-unit id="1"><source><g id="7">{SOURCE}</g></source></trans-unit>
        <trans-unit id="2"><source>12</source></trans-unit></body></file></xliff>"""
    asked = {
        "input": base64.b64encode(xliff.encode()).decode(),
        "inputFormat": "application/x-xliff",
    }
    job = client.post("/api/v2/translations", data=form | asked).json()["translationId"]
    assert client.get(f"/api/v2/translations/{job}").json()["state"] == "done"
    done = base64.b64decode(client.get(f"/api/v2/translations/{job}/download").text).decode()
    targets = re.findall('<alt-trans[^>]*><target xml:lang="fr">(.*?)</target>', done)
    assert targets == [f'<g id="7">{OUTPUT}</g>', "12"]
    form |= {"sourceText": SOURCE, "machineTranslation": OUTPUT, "suggestedTranslation": "premier"}
    name = client.post("/api/v2/feedback", data=form).json()["feedbackId"]
    client.put(f"/api/v2/feedback/{name}", data=form | {"suggestedTranslation": FIXED})
    assert [(event["id"], event["shown"]) for event in sent(folder)] == [(name, OUTPUT)] * 2
    assert client.translate(SOURCE) == [FIXED]
