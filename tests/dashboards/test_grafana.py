"""Grafana's files against its schemas, and `keepup grafana` against a stand-in for its API."""

import json
import re
import socket
from pathlib import Path

import jsonschema
import pytest
import yaml
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from dashboards import provision
from dashboards.alerts import ALERTS
from dashboards.grafana import dashboards
from keepup.server.listen import listening
from keepup.server.settings import Web
from tests.support.commands import attempt, keepup

ROOT = Path(__file__).parents[2]
SCHEMAS = ROOT.parent / "shared/data/grafana-schema"


def validate(value, file, definition):
    if not SCHEMAS.exists():
        pytest.skip(f"{SCHEMAS} is missing")
    definitions = json.loads((SCHEMAS / f"{file}.jsonschema.json").read_text())["definitions"]
    schema = {"$ref": f"#/definitions/{definition}", "definitions": definitions}
    jsonschema.Draft7Validator(schema).validate(value)


class StandIn:
    """The calls of Grafana's HTTP API reference that we use, with their fields and statuses."""

    KINDS = {  # noqa: RUF012
        "datasources": ({"name", "type", "access", "url"}, "datasources/uid"),
        "folders": ({"title"}, "folders"),
        "v1/provisioning/alert-rules": (
            {"title", "condition", "data", "execErrState", "noDataState", "for"}
            | {"folderUID", "orgID", "ruleGroup"},
            "v1/provisioning/alert-rules",
        ),
    }

    def __init__(self):
        self.kept, self.app = {}, FastAPI()
        self.app.api_route("/sub/api/{path:path}", methods=["GET", "POST", "PUT"])(self.answer)

    def all(self, prefix):
        return [value for key, value in self.kept.items() if key.startswith(prefix)]

    async def answer(self, path: str, request: Request):
        if request.headers.get("authorization") not in ("Bearer token", "Basic YWRtaW46cEBzcw=="):
            return JSONResponse({"message": "Unauthorized"}, 401)
        body = await request.json() if request.method != "GET" else None
        code, value = self._handle(request.method, path, body)
        return JSONResponse(value if code < 400 else {"message": value}, code)

    def _handle(self, method, path, body):
        if (method, path) == ("GET", "org"):
            return 200, {"id": 7, "name": "Main Org."}
        if method == "GET":
            return (200, self.kept[path]) if path in self.kept else (404, "not found")
        folder = body.get("folderUID") or body.get("folderUid")
        if folder and f"folders/{folder}" not in self.kept:
            return 400, "folder not found"
        if (method, path) == ("POST", "dashboards/db"):
            key = f"dashboards/uid/{body['dashboard']['uid']}"
            if key in self.kept and not body.get("overwrite"):
                return 412, "The dashboard has been changed by someone else"
            self.kept[key] = body["dashboard"]
            return 200, {"status": "success"}
        for kind, (needed, place) in self.KINDS.items():
            key = f"{place}/{body['uid']}"
            if (method, path) in (("POST", kind), ("PUT", key)):
                if not needed <= body.keys():
                    return 400, "bad request data"
                if (key in self.kept) != (method == "PUT"):
                    return (409, "already exists") if method == "POST" else (404, "not found")
                self.kept[key] = body
                return 200, body
        return 404, "not found"


@pytest.fixture
def stand_in():
    made = StandIn()
    with listening(made.app, Web(), 0) as address:
        made.url = f"{address}/sub"
        yield made


def test_the_committed_files_are_current():
    found = {file: file.read_text() for file in provision.FOLDER.rglob("*.*")}
    assert found == provision.files(), "run: python -m dashboards.provision"


def test_compose_mounts_what_the_files_name():
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["grafana"]
    mounts = dict(volume.split(":")[1::-1] for volume in service["volumes"])
    inside = "/etc/grafana/provisioning"
    assert ROOT / mounts[inside] == provision.FOLDER
    (provider,) = yaml.safe_load((provision.FOLDER / "dashboards/keepup.yml").read_text())[
        "providers"
    ]
    home = service["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    for path in (provider["options"]["path"], home):
        assert (provision.FOLDER / Path(path).relative_to(inside)).exists()
    (source,) = yaml.safe_load((provision.FOLDER / "datasources/keepup.yml").read_text())[
        "datasources"
    ]
    assert source["secureJsonData"]["password"].removeprefix("$") in service["environment"]
    assert source["jsonData"]["database"] == "keepup"


@pytest.mark.parametrize("board", dashboards.dashboards(), ids=lambda board: board["uid"])
def test_panels_do_not_overlap_and_use_only_variables_that_exist(board):
    cells = [
        (place["x"] + x, place["y"] + y)
        for place in (panel["gridPos"] for panel in board["panels"])
        for x in range(place["w"])
        for y in range(place["h"])
    ]
    assert (len(cells), max(x for x, _ in cells)) == (len(set(cells)), 23)
    used = set(re.findall(r"\${(\w+)", json.dumps(board)))
    assert used == {variable["name"] for variable in board["templating"]["list"]}


@pytest.mark.parametrize("board", dashboards.dashboards(), ids=lambda board: board["uid"])
def test_dashboards_and_their_panels_fit_grafanas_schemas(board):
    board = json.loads(json.dumps(board))
    for panel in board["panels"]:
        if panel["type"] == "row":
            validate(panel, "dashboard", "RowPanel")
            continue
        validate(panel["options"], panel["type"], "Options")
        fields = panel["fieldConfig"]
        if custom := fields["defaults"].get("custom"):
            validate(custom, panel["type"], "FieldConfig")
    validate(board, "dashboard", "Dashboard")


def test_installed_rules_fit_grafanas_schema(stand_in):
    keepup("grafana", "--url", stand_in.url, env={"GRAFANA_TOKEN": "token"})
    rules = stand_in.all("v1/")
    assert len(rules) == len(ALERTS)
    for rule in rules:
        validate(rule, "alerting", "Rule")


def test_installing_twice_leaves_one_of_each_and_keeps_the_data_source(stand_in):
    url = stand_in.url.replace("//", "//admin:p%40ss@") + "/"
    said = keepup("grafana", "--url", url, "--datasource", "postgresql://reader:secret@db/results")
    once = dict(stand_in.kept)
    said += keepup("grafana", "--url", url)
    assert stand_in.kept == once
    assert stand_in.all("dashboards/") == dashboards.dashboards()
    assert {rule["orgID"] for rule in stand_in.all("v1/")} == {7}
    (source,) = stand_in.all("datasources/")
    assert (source["url"], source["user"]) == ("db:5432", "reader")
    assert source["jsonData"] == {"database": "results", "sslmode": "require"}
    assert source["secureJsonData"] == {"password": "secret"}
    assert not re.search("secret|p%40ss|p@ss", said)
    keepup("grafana", "--url", url, "--datasource", "postgresql://reader@other:1/results")
    assert stand_in.all("datasources/")[0]["url"] == "other:1"


def test_refusals_name_the_cause_and_no_password(stand_in):
    def refusal(*arguments):
        return attempt("grafana", "--url", *arguments, env={"GRAFANA_TOKEN": ""}).refusal()

    wrong = refusal(stand_in.url.replace("//", "//admin:hunter2@"))
    assert ("set GRAFANA_TOKEN" in wrong, "hunter2" in wrong) == (True, False)
    assert "404" in refusal(stand_in.url.removesuffix("/sub"))
    assert "--url: write it as" in refusal("grafana:3000")
    assert "--datasource: write it as" in refusal(stand_in.url, "--datasource", "sqlite:///x")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "no answer" in refusal(f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert stand_in.kept == {}
