"""Grafana's provisioning files. `python -m dashboards.provision` writes them anew."""

import json
from pathlib import Path

from sqlalchemy import make_url

from dashboards.alerts import ALERTS, Alert
from dashboards.grafana.dashboards import SOURCE, Json, dashboards, target

FOLDER = Path(__file__).with_name("provisioning")
NAME = "keepup"  # of Grafana's folder, data source and group of rules
COMPOSE_DATABASE = "postgresql://keepup_reader@postgres:5432/keepup?sslmode=disable"


def data_source(url: str) -> Json:
    """The password is left for the caller to add."""
    parts = make_url(url)
    host = f"[{parts.host}]" if ":" in str(parts.host) else parts.host
    return SOURCE | {
        "name": NAME,
        "access": "proxy",
        "url": f"{host}:{parts.port or 5432}",
        "user": parts.username,
        "jsonData": {"database": parts.database, "sslmode": parts.query.get("sslmode", "require")},
    }


def rule(alert: Alert) -> Json:
    """What the file's form and the API's have in common."""
    above = {
        "refId": "B",
        "type": "threshold",
        "expression": "A",
        "conditions": [{"evaluator": {"type": "gt", "params": [alert.limit]}}],
    }
    steps = {SOURCE["uid"]: target(alert.query), "__expr__": above}
    unused = {"from": 600, "to": 0}  # Grafana insists on a range
    return {
        "uid": f"keepup-{alert.name}",
        "title": alert.title,
        "condition": "B",
        "data": [
            {
                "refId": step["refId"],
                "datasourceUid": uid,
                "relativeTimeRange": unused,
                "model": step,
            }
            for uid, step in steps.items()
        ],
        "for": "2m",
        "noDataState": "OK",
        "execErrState": "Error",
        "annotations": {"summary": "{{ $labels.stream }}: " + alert.summary},
    }


def files() -> dict[Path, str]:
    """All are JSON, which is also YAML."""
    password = {"secureJsonData": {"password": "$READER_PASSWORD"}}
    source = data_source(COMPOSE_DATABASE) | {"isDefault": True} | password
    path = "/etc/grafana/provisioning/dashboards/keepup"
    provider = {"name": NAME, "folder": NAME, "type": "file", "options": {"path": path}}
    rules = [rule(alert) for alert in ALERTS]
    group = {"orgId": 1, "name": NAME, "folder": NAME, "interval": "1m", "rules": rules}
    contents = {
        "datasources/keepup.yml": {"apiVersion": 1, "datasources": [source]},
        "dashboards/keepup.yml": {"apiVersion": 1, "providers": [provider]},
        "alerting/keepup.yml": {"apiVersion": 1, "groups": [group]},
        **{f"dashboards/keepup/{board['uid']}.json": board for board in dashboards()},
    }
    return {FOLDER / name: json.dumps(value, indent=1) + "\n" for name, value in contents.items()}


if __name__ == "__main__":
    for file, content in files().items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
