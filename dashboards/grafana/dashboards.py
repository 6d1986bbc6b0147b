"""The panels as Grafana's dashboards."""

import re
from collections.abc import Iterator
from typing import Any

from dashboards import panels, sql
from dashboards.alerts import ALERTS
from dashboards.panels import Panel, Section

Json = dict[str, Any]
SOURCE = {"type": "grafana-postgresql-datasource", "uid": "keepup"}
GRAFANA = "11.6.0"  # whose form the panels' options have; later versions convert them
_IN_RANGE = "last_time >= $__timeFrom() AND first_time <= $__timeTo()"
_HEIGHTS = {"stat": 4, "sentences": 12, "Verdict": 3}  # by kind or title
_LONG_TEXTS = ("Source", "Reference", "Frozen", "Adapted", "Reason", "Record")
_CHART = {
    "legend": {"displayMode": "list", "placement": "bottom", "showLegend": True, "calcs": []},
    "tooltip": {"mode": "multi", "sort": "none"},
}
_SPAN = "FROM blocks WHERE stream = :stream AND size = 100000"
_MILLISECONDS = "CAST(CAST(1000 * extract(epoch FROM {}) AS bigint) AS text)"
_RANGE = {  # of a stream's data; one that is live stays open at its end
    "first": _MILLISECONDS.format("min(first_time) - interval '1 minute'"),
    "last": f"""CASE WHEN max(last_time) > now() - interval '1 day' THEN 'now'
        ELSE {_MILLISECONDS.format("max(last_time) + interval '1 minute'")} END""",
}


def dashboards() -> list[Json]:
    return [_overview(), _over_time(), _comparison()]


def target(query: str) -> Json:
    return {
        "refId": "A",
        "datasource": SOURCE,
        "editorMode": "code",
        "format": "table",
        "rawQuery": True,
        "rawSql": _for_grafana(query),
    }


def _for_grafana(query: str) -> str:
    query = sql.for_dialect(query, "postgresql", _IN_RANGE)
    return " ".join(re.sub(r":(stream|test|term|runs)\b", r"${\1:sqlstring}", query).split())


def _overview() -> Json:
    """Its charts go by sentence or stage, so they show their data whatever the range."""
    variables = [
        _variable(name, query, many=True, hidden=True) for name, query in panels.CHOICES.items()
    ]
    variables += [_variable(n, f"SELECT {end} {_SPAN}", hidden=True) for n, end in _RANGE.items()]
    sections = [Section("In short", [_verdict()]), *panels.SECTIONS]
    over_time = "/d/keepup-time?var-stream=${stream}&from=${first}&to=${last}"
    return _dashboard(
        "keepup",
        "keepup",
        [(section, [_panel(panel) for panel in section.panels]) for section in sections],
        [_streams("stream"), *variables],
        [_link("Over stream time", over_time), _link("Runs side by side", "/d/keepup-runs")],
    )


def _verdict() -> Panel:
    firing = " OR ".join(f"{alert.value} > {alert.limit}" for alert in ALERTS)
    phrase = "replace(replace(phrase, '%', '%%'), '{}', '%s')"
    query = f"""SELECT format({phrase}, count, share) || ' ' || (SELECT CASE WHEN loses OR {firing}
            THEN '{panels.UNHEALTHY}' ELSE '{panels.HEALTHY}' END
            FROM streams WHERE stream = :stream) AS "Verdict"
        FROM ({panels.VERDICT}) AS verdict"""
    return Panel("Verdict", "table", query, "By TER's edits, and by the alerts.", width=24)


def _over_time() -> Json:
    """Only Grafana's time series show annotations."""
    section = Section("Over stream time", [p for p in panels.PLASTICITY if p.x == "Sentences"])
    reason = """replace(replace("Reason", '&', '&amp;'), '<', '&lt;')"""  # they are read as HTML
    annotations = [
        {
            "name": kind.replace("_", " "),
            "datasource": SOURCE,
            "enable": True,
            "iconColor": colour,
            "target": target(f"""SELECT "Time" AS time,
                'version ' || "Version" || ': ' || {reason} AS text, "Decision" AS tags
                FROM ({panels.ANNOTATIONS}) AS decisions WHERE "Decision" = '{kind}'"""),
        }
        for kind, colour in panels.DECISION_COLOURS.items()
    ]
    drawn = [_common(panel) | _chart(panel, "Time") for panel in section.panels]
    links = [_link("Overview", "/d/keepup?var-stream=${stream}")]
    board = _dashboard(
        "keepup-time", "keepup: over stream time", [(section, drawn)], [_streams("stream")], links
    )
    return board | {"annotations": {"list": annotations}}


def _comparison() -> Json:
    drawn = [_compared(panel) for panel in panels.COMPARISON.panels]
    variables = [_streams("runs", many=True)]
    links = [_link("Overview", "/d/keepup")]
    sections = [(panels.COMPARISON, drawn)]
    return _dashboard("keepup-runs", "keepup: runs side by side", sections, variables, links)


def _dashboard(
    uid: str,
    title: str,
    sections: list[tuple[Section, list[Json]]],
    variables: list[Json],
    links: list[Json],
) -> Json:
    return {
        "uid": uid,
        "title": title,
        "tags": ["keepup"],
        "schemaVersion": 41,
        "editable": False,
        "timezone": "utc",
        "time": {"from": "now-7d", "to": "now"},
        "refresh": "30s",
        "links": links,
        "templating": {"list": variables},
        "annotations": {"list": []},
        "panels": [panel | {"id": id} for id, panel in enumerate(_placed(sections), 1)],
    }


def _placed(sections: list[tuple[Section, list[Json]]]) -> Iterator[Json]:
    y = 0
    for section, drawn in sections:
        row = {"type": "row", "title": section.title, "collapsed": False, "panels": []}
        yield row | {"gridPos": {"x": 0, "y": y, "w": 24, "h": 1}}
        x, y, tallest = 0, y + 1, 0
        for panel, content in zip(section.panels, drawn, strict=True):
            # Copies of a panel share a whole line, and sentences need one.
            width = 24 if panel.each or panel.kind == "sentences" else panel.width
            height = _HEIGHTS.get(panel.title, _HEIGHTS.get(panel.kind, 8))
            if x + width > 24:
                x, y, tallest = 0, y + tallest, 0
            yield content | {"gridPos": {"x": x, "y": y, "w": width, "h": height}}
            x, tallest = x + width, max(tallest, height)
        y += tallest


def _streams(name: str, many: bool = False) -> Json:
    return _variable(name, "SELECT stream FROM streams ORDER BY heard DESC NULLS LAST", many)


def _variable(name: str, query: str, many: bool = False, hidden: bool = False) -> Json:
    variable = {
        "type": "query",
        "name": name,
        "datasource": SOURCE,
        "query": _for_grafana(query),
        "refresh": 2,  # whenever the range moves
        "hide": 2 if hidden else 0,
        "skipUrlSync": hidden,
    }
    everything = {"multi": True, "includeAll": True, "current": {"text": "All", "value": "$__all"}}
    return variable | (everything if many else {})


def _link(title: str, url: str) -> Json:
    plain = dict.fromkeys(("asDropdown", "targetBlank", "includeVars", "keepTime"), False)
    fields = {"type": "link", "icon": "dashboard", "tooltip": "", "tags": []}
    return {"title": title, "url": url, **fields, **plain}


def _panel(panel: Panel) -> Json:
    draw = {"stat": _stat, "bubbles": _bubbles, "table": _table, "sentences": _sentences}
    content = draw[panel.kind](panel) if panel.kind in draw else _chart(panel, panel.x)
    return _common(panel) | content


def _common(panel: Panel) -> Json:
    common = {"title": panel.title, "description": panel.note, "datasource": SOURCE}
    repeated = {"repeat": panel.each, "repeatDirection": "h", "maxPerRow": 3}
    repeated["title"] = panel.title_for(f"${{{panel.each}}}")
    return common | {"pluginVersion": GRAFANA} | (repeated if panel.each else {})


def _content(kind: str, query: str, options: Json, defaults: Json, overrides: list[Json]) -> Json:
    fields = {"defaults": defaults, "overrides": overrides}
    return {"type": kind, "targets": [target(query)], "options": options, "fieldConfig": fields}


def _named(*columns: str) -> Json:
    return {"id": "byNames", "options": {"mode": "include", "names": list(columns)}}


def _override(setting: str, value: Json, *columns: str) -> Json:
    return {"matcher": _named(*columns), "properties": [{"id": setting, "value": value}]}


def _coloured(column: str, colour: str) -> Json:
    return _override("color", {"mode": "fixed", "fixedColor": colour}, column)


def _only(query: str, *columns: str) -> str:
    return f"SELECT {', '.join(map(_quoted, columns))} FROM ({query}) AS panel ORDER BY 1"


def _quoted(column: str) -> str:
    return f'"{column}"'


def _stat(panel: Panel) -> Json:
    lowest, highest = panel.healthy or (None, None)
    steps: list[tuple[float | None, str]] = [(None, "text")]
    if lowest is not None:
        steps = [(None, "red"), (lowest, "green")]
    elif highest is not None:
        steps = [(None, "green"), (highest, "red")]
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"]},
        "textMode": "value_and_name" if len(panel.series) > 1 else "value",
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    thresholds = {"mode": "absolute", "steps": [{"value": v, "color": c} for v, c in steps]}
    defaults = {"color": {"mode": "thresholds"}, "thresholds": thresholds, "noValue": "–"}
    defaults |= {"decimals": 2} if panel.signed else {"unit": "locale"}
    return _content("stat", _only(panel.query, *panel.series), options, defaults, [])


def _chart(panel: Panel, x: str) -> Json:
    custom: Json = {"drawStyle": "line", "lineWidth": 2, "spanNulls": True}
    if panel.kind == "bars":
        custom = {"drawStyle": "bars", "fillOpacity": 80}
    if panel.signed or panel.from_zero or panel.kind == "bars":
        custom |= {"axisSoftMin": 0}
    overrides = [_coloured(name, panels.COLOURS.get(name, "blue")) for name in panel.series]
    kind, options = ("timeseries", _CHART) if x == "Time" else ("trend", _CHART | {"xField": x})
    query = _only(panel.query, x, *panel.series)
    if panel.each == "test":  # shown on hovering, and not drawn
        query = _only(panel.query, x, *panel.series, "Version")
        hidden = {"viz": True, "legend": True, "tooltip": False}
        overrides.append(_override("custom.hideFrom", hidden, "Version"))
    return _content(kind, query, options, {"custom": custom}, overrides)


def _xy(query: str, series: list[tuple[str, ...]], defaults: Json, overrides: list[Json]) -> Json:
    """Each series names its columns for x, y and perhaps size."""
    matched = [
        {of: {"matcher": _named(name)} for of, name in zip(("x", "y", "size"), names, strict=False)}
        for names in series
    ]
    options = _CHART | {"mapping": "auto", "series": matched}
    return _content("xychart", query, options, defaults, overrides)


def _bubbles(panel: Panel) -> Json:
    """Axes are numbers, so each line is one that no count can be, and a mapping names it."""
    lines = {-number: name for number, name in enumerate(panel.series, 1)}
    values = ", ".join(f"({line}, {_quoted(name)})" for line, name in lines.items())
    query = f"""SELECT "Stage", line AS "Source", "Uses", line AS "Translation", hits AS "Right"
        FROM ({panel.query}) AS panel CROSS JOIN LATERAL (VALUES {values}) AS lines (line, hits)"""
    names = {"type": "value", "options": {str(n): {"text": name} for n, name in lines.items()}}
    custom = {"show": "points", "pointSize": {"min": 1, "max": 30}, "fillOpacity": 60}
    return _xy(
        query,
        [("Stage", "Source", "Uses"), ("Stage", "Translation", "Right")],
        {"custom": custom, "mappings": [names], "decimals": 0},
        [_coloured("Source", "gray"), _coloured("Translation", "blue")],
    )


def _table(panel: Panel, query: str | None = None) -> Json:
    options, custom = {"frameIndex": 0, "showHeader": True}, {"align": "auto", "inspect": True}
    wrapped = _override("custom.cellOptions", {"type": "auto", "wrapText": True}, *_LONG_TEXTS)
    return _content("table", query or panel.query, options, {"custom": custom}, [wrapped])


def _sentences(panel: Panel) -> Json:
    """A table's cell has no styles within it, so brackets mark the words."""
    outputs = (
        f"""(SELECT string_agg(CASE WHEN word = ANY(string_to_array("Reference", ' ')) THEN word
            ELSE '[' || word || ']' END, ' ' ORDER BY place)
        FROM unnest(string_to_array("{name}", ' ')) WITH ORDINALITY AS words (word, place)
        ) AS {_quoted(name)}"""
        for name in ("Frozen", "Adapted")
    )
    query = f"""SELECT "Position", "Edits saved", "Source", "Reference", {", ".join(outputs)}
        FROM ({panel.query}) AS panel"""
    note = f"{panel.note} Words in brackets are not in the reference."
    return _table(panel, query) | {"description": note}


def _compared(panel: Panel) -> Json:
    query = f"""SELECT runs.stream AS "Run", panel.* FROM streams AS runs
        CROSS JOIN LATERAL ({panel.query.replace(":stream", "runs.stream")}) AS panel
        WHERE runs.stream IN (:runs) ORDER BY 1"""
    if panel.kind == "table":
        return _common(panel) | _table(panel, query)
    axes, defaults = (panel.x, *panel.series), {"custom": {"show": "lines", "lineWidth": 2}}
    chart = _xy(_only(query, *axes, "Run"), [axes], defaults, [])
    by_run = {"id": "partitionByValues", "options": {"fields": ["Run"]}}
    return _common(panel) | chart | {"transformations": [by_run]}
