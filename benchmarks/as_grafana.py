"""What Grafana does with a dashboard before PostgreSQL sees it, as its documentation says."""

import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

from dashboards.provision import FOLDER


def committed(uid):
    return json.loads((FOLDER / f"dashboards/keepup/{uid}.json").read_text())


def moment(text):
    if text.isdigit():
        return datetime.fromtimestamp(int(text) / 1000, UTC)
    days = re.fullmatch(r"now(?:-(\d+)d)?", text)[1]
    return datetime.now(UTC) - timedelta(int(days or 0))


class Opened:
    """A committed dashboard, opened at an address, on a psycopg connection."""

    def __init__(self, connection, address):
        parts = urlsplit(address)
        given = dict(parse_qsl(parts.query))
        self.connection, self.board = connection, committed(parts.path.removeprefix("/d/"))
        self.range = [moment(given.get(end, self.board["time"][end])) for end in ("from", "to")]
        self.values = {}
        for variable in self.board["templating"]["list"]:
            name, found = variable["name"], self.ask(variable["query"])
            options = [value for row in found for value in row.values()]
            chosen = options if variable.get("multi") else options[:1]
            self.values[name] = [given[f"var-{name}"]] if f"var-{name}" in given else chosen

    def follow(self, title):
        (link,) = [link for link in self.board["links"] if link["title"] == title]
        address = re.sub(r"\${(\w+)}", lambda found: self.values[found[1]][0], link["url"])
        return Opened(self.connection, address)

    def panels(self):
        """Each with its title and its SQL. One that repeats comes once for each value."""
        for panel in self.board["panels"]:
            name = panel.get("repeat")
            for value in [] if panel["type"] == "row" else self.values.get(name, [""]):
                query = self.expanded(panel["targets"][0]["rawSql"], {name: [value]})
                yield panel, panel["title"].replace(f"${{{name}}}", value), query

    def answers(self):
        return {title: self.ask(query) for _, title, query in self.panels()}

    def expanded(self, query, scoped=None):
        def quoted(found):
            values = (self.values | (scoped or {}))[found[1]]
            return ",".join("'" + value.replace("'", "''") + "'" for value in values)

        for macro, end in zip(("$__timeFrom()", "$__timeTo()"), self.range, strict=True):
            query = query.replace(macro, f"'{end:%Y-%m-%dT%H:%M:%SZ}'")
        return re.sub(r"\${(\w+):sqlstring}", quoted, query)

    def ask(self, query):
        cursor = self.connection.execute(self.expanded(query))
        names = [column.name for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]
