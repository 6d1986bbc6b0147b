"""What the provisioning files hold, put into a running Grafana through its HTTP API."""

import os
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from grafana_client import GrafanaApi
from grafana_client.client import GrafanaClientError, GrafanaException
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from consumers.errors import RunError
from dashboards import provision
from dashboards.alerts import ALERTS
from dashboards.grafana.dashboards import Json, dashboards
from dashboards.provision import NAME

PATIENCE = 30  # seconds; a hosted Grafana that was asleep is slow to answer


def install(url: str, database: str | None) -> list[str]:
    """Makes what is missing and replaces what is there. Gives a line for each thing done."""
    grafana, address = _client(url)
    source = _data_source(database or provision.COMPOSE_DATABASE)
    try:
        return list(_install(grafana, address, source, replace_source=database is not None))
    except GrafanaException as error:
        hint = "; set GRAFANA_TOKEN to an Admin's token" if error.status_code in (401, 403) else ""
        raise RunError(f"Grafana at {address}: {str(error)[:300]}{hint}") from error
    except OSError as error:  # as the client's own errors are
        raise RunError(f"Grafana at {address}: no answer ({error})") from error


def _install(grafana: Any, address: str, source: Json, replace_source: bool) -> Iterator[str]:
    organisation = grafana.organization.get_current_organization()
    if not isinstance(organisation, dict) or "id" not in organisation:
        raise RunError(f"{address} does not answer as Grafana's API does")
    reads = f"reads {source['jsonData']['database']} at {source['url']} as {source['user']}"
    if not _exists(grafana.datasource.get_datasource_by_uid, source["uid"]):
        grafana.datasource.create_datasource(source)
        yield f"Made the data source, which {reads}; --datasource changes that"
    elif replace_source:
        grafana.datasource.update_datasource_by_uid(source["uid"], source)
        yield f"The data source now {reads}"
    if not _exists(grafana.folder.get_folder, NAME):
        grafana.folder.create_folder(NAME, uid=NAME)
    # One by one: some versions refuse a whole group that holds a uid which they don't yet know.
    rules = grafana.alertingprovisioning
    place = {"orgID": organisation["id"], "folderUID": NAME, "ruleGroup": NAME}
    for rule in (provision.rule(alert) | place for alert in ALERTS):
        if _exists(rules.get_alertrule, rule["uid"]):
            rules.update_alertrule(rule["uid"], rule, disable_provenance=True)
        else:
            rules.create_alertrule(rule, disable_provenance=True)
    yield f"Installed {len(ALERTS)} alert rules"
    for board in dashboards():
        grafana.dashboard.update_dashboard(
            {"dashboard": board, "folderUid": NAME, "overwrite": True}
        )
        yield f"Installed {address}/d/{board['uid']}"


def _exists(get: Callable[[str], object], uid: str) -> bool:
    try:
        get(uid)
    except GrafanaClientError as error:
        if error.status_code != 404:
            raise
        return False
    return True


def _client(url: str) -> tuple[GrafanaApi, str]:
    """With the address, which has no password in it."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise RunError("--url: write it as http://HOST:3000") from None
    host, path = parts.netloc.rpartition("@")[2], parts.path.rstrip("/")
    login = (unquote(parts.username or ""), unquote(parts.password)) if parts.password else None
    grafana = GrafanaApi(
        login or os.environ.get("GRAFANA_TOKEN", "").strip() or None,
        host=host + path,
        protocol=parts.scheme,
        timeout=PATIENCE,
    )
    return grafana, f"{parts.scheme}://{host}{path}"


def _data_source(url: str) -> Json:
    try:
        parts = make_url(url)
        if not (url.startswith("postgres") and parts.host and parts.username and parts.database):
            raise ValueError
    except ArgumentError, ValueError:
        raise RunError("--datasource: write it as postgresql://USER@HOST/DATABASE") from None
    password = parts.password or os.environ.get("READER_PASSWORD")
    secret = {"secureJsonData": {"password": password}} if password else {}
    return provision.data_source(url) | secret
