import pytest

from tests.server.servers import sent

EDITS = {"edits": [{"source": "storm", "target": "verglas"}]}
PAIR = {"source": "en", "target": "fr"}
ROUTES = [
    ("GET", "/", None),
    ("GET", "/health", None),
    ("GET", "/openapi.json", None),
    ("POST", "/v1/translate", {"texts": ["storm"]}),
    ("POST", "/v1/edits", EDITS),
    ("POST", "/translate", PAIR | {"q": "storm"}),
    ("POST", "/suggest", PAIR | {"q": "storm", "s": "verglas"}),
    ("GET", "/translate?q=storm&target=fr", None),
    ("PUT", "/memories/1/content", PAIR | {"sentence": "storm", "translation": "verglas"}),
    ("GET", "/MTRestService/TranslateJson?input=storm", None),
    ("POST", "/MtRestService/Customize", {"Input": [{"Source": "storm", "Target": "verglas"}]}),
]


def statuses(client, headers):
    return {
        client.request(m, path, json=body, headers=headers).status_code for m, path, body in ROUTES
    }


def test_other_sites_and_forged_hosts_can_neither_teach_nor_read(client, folder):
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe", "Accept": "text/html"},
        {"Host": "other.example"},
        {"Host": "localhost.other.example:8500"},
        {"Host": "other.example", "Origin": "http://other.example"},
    ):
        assert statuses(client, headers) == {403}, headers
    assert sent(folder) == []
    for headers in ({"Origin": client.address}, {"Host": "LOCALHOST:1"}, {"Host": "[::1]:1"}):
        assert statuses(client, headers) == {200, 202}, headers


def test_a_token_is_asked_on_every_route(start, folder):
    client = start(token="sésame")
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
        assert statuses(client, headers) == {401}
    assert client.post("/suggest", data={"api_key": ["", "x"]}).status_code == 401
    assert sent(folder) == []
    right = {"Authorization": "Bearer sésame".encode()}
    assert statuses(client, right | {"Origin": "https://other.example"}) == {403}
    assert statuses(client, right | {"Host": "keepup.example"}) == {200, 202}
    query = {"input": "storm", "tokenCode": "sésame"}
    assert client.get("/MtRestService/TranslateJson", params=query).status_code == 200


@pytest.mark.parametrize("path", ["/", "//other.example/"])
def test_a_browser_trades_its_token_for_a_cookie(start, path):
    client = start(token="se+same")
    answer = client.get(
        f"{client.address}{path}?a=1&token=se+same", headers={"Accept": "text/html"}
    )
    assert answer.headers["location"] == f"/{path.lstrip('/')}?a=1"
    assert "same" not in answer.headers["set-cookie"]
    assert statuses(client, {}) == {200, 202}
