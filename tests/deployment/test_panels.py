"""The committed dashboards' and alerts' SQL on real PostgreSQL, after a real run."""

import html
import re
import uuid
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import psycopg
import pytest
import yaml

from benchmarks.as_grafana import Opened
from consumers.recorder import database
from dashboards import provision
from streams.evaluations import now
from tests.dashboards import samples, troubles
from tests.support.commands import outputs

NUMBER = (int, float, Decimal)


def new_database(postgres):
    postgres.start()  # an earlier test may have failed while it was down
    name = f"d{uuid.uuid4().hex[:8]}"
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        connection.execute(f"ALTER DATABASE {name} SET timezone = 'America/Toronto'")
    return postgres.url(name)


def reader(url):
    return psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=on")


@pytest.fixture(scope="module")
def recorded(postgres, toy_options, tmp_path_factory):
    """A replay of 1998, beside a stream that is live and has ten days behind it."""
    folder, url = tmp_path_factory.mktemp("panels"), new_database(postgres)
    run = samples.real_run(folder, toy_options)
    with (
        closing(samples.Stream(run / "log.sqlite", url, "toy")) as replayed,
        closing(samples.Stream(run / "log.sqlite", run / "results.sqlite", "toy")) as embedded,
        closing(samples.Stream(folder / "live.sqlite", url, "live")) as live,
        reader(url) as connection,
    ):
        replayed.publish()
        times = {n: now() - timedelta(minutes=10_000 - n) * 1.44 for n in range(0, 10_000, 50)}
        live.publish(*(samples.scored(position, time=time) for position, time in times.items()))
        yield SimpleNamespace(
            run=run, replayed=replayed, embedded=embedded, open=lambda at: Opened(connection, at)
        )


def check_columns(panel, rows):
    """What Grafana needs, to draw that kind of panel."""
    kinds = {name: {type(row[name]) for row in rows} - {type(None)} for name in rows[0]}
    numbers = [name for name, found in kinds.items() if found and found <= set(NUMBER)]
    names, options = list(kinds), panel["options"]
    for override in panel["fieldConfig"]["overrides"] if panel["type"] != "table" else []:
        assert set(override["matcher"]["options"]["names"]) <= set(names)
    if panel["type"] == "stat":
        assert (len(rows), numbers) == (1, names)
    elif panel["type"] in ("trend", "timeseries"):
        x = [row[names[0]] for row in rows]
        assert (x == sorted(x), len(names) > 1) == (True, True)
        assert [name for name in numbers if name != names[0]] == names[1:]
        assert isinstance(x[0], NUMBER if options.get("xField") == names[0] else datetime)
    elif panel["type"] == "xychart":
        for series in options["series"]:
            axes = [axis["matcher"]["options"]["names"][0] for axis in series.values()]
            assert set(axes) <= set(numbers)
        for transformation in panel.get("transformations", []):
            assert set(transformation["options"]["fields"]) <= set(names)
    else:
        assert panel["type"] == "table"


def test_grafanas_values_agree_with_sacrebleu(recorded):
    overview = recorded.open("/d/keepup?var-stream=toy")
    found = overview.answers()
    samples.check_against_sacrebleu(recorded.run, found)
    (verdict,) = found["Verdict"][0].values()
    assert re.fullmatch(r"Over 300 sentences, .* \d+% fewer words .* model\. \w+ .*\.", verdict)
    win = found["Largest wins"][0]
    assert "[" in win["Frozen"]
    for word in f"{win['Frozen']} {win['Adapted']}".split():
        assert word.startswith("[") == (word.strip("[]") not in win["Reference"].split())
    timed = overview.follow("Over stream time").answers()
    for metric in samples.METRICS:
        assert [row["Adapted"] for row in timed[metric]] == [
            row["Adapted"] for row in found[metric]
        ]
    runs = overview.follow("Runs side by side").answers()
    assert [row["Run"] for row in runs["Runs"]] == ["live", "toy"]
    so_far = [row["Gain"] for row in runs["Gain so far"] if row["Run"] == "toy"]
    gain = samples.gain(outputs(recorded.run))
    assert [runs["Runs"][1]["Gain"], so_far[-1]] == pytest.approx([gain, gain])


@pytest.mark.parametrize("uid", ["keepup", "keepup-time", "keepup-runs"])
def test_each_panel_gets_the_columns_that_its_kind_needs(recorded, uid):
    opened = recorded.open(f"/d/{uid}?var-stream=toy")
    for panel, title, query in opened.panels():
        rows = opened.ask(query)
        assert rows or title == "Largest losses", title
        if rows:
            check_columns(panel, rows)


def test_a_replay_of_1998_and_a_live_stream_both_open_on_their_data(recorded):
    for name in ("toy", "live"):
        overview = recorded.open(f"/d/keepup?var-stream={name}")
        assert len(overview.answers()["BLEU"]) > 10
        timed = overview.follow("Over stream time")
        (start, end), times = timed.range, [row["Time"] for row in timed.answers()["BLEU"]]
        assert start <= times[0] < start + (end - start) / 5
        assert end - (end - start) / 5 < times[-1] <= end
    latest = recorded.open("/d/keepup")
    assert latest.values["stream"] == ["live"]
    assert 2000 < latest.answers()["BLEU"][0]["Sentences"] < 3500  # where its last week begins


def test_each_kind_of_decision_is_an_annotation(recorded):
    timed = recorded.open("/d/keepup?var-stream=toy").follow("Over stream time")
    for annotation in timed.board["annotations"]["list"]:
        rows = timed.ask(annotation["target"]["rawSql"])
        (row,) = [r for r in rows if html.unescape(r["text"]) == f"version 1: {samples.SCRIPT}"]
        assert "<" not in row["text"]
        assert timed.range[0] < row["time"] < timed.range[1]
        assert row["tags"].replace("_", " ") == annotation["name"]


def test_the_page_shows_the_same_from_both_databases(recorded):
    ours, embedded = recorded.replayed.answers(), recorded.embedded.answers()
    assert ours == {title: list(map(pytest.approx, rows)) for title, rows in embedded.items()}
    assert recorded.replayed.results.terms() == recorded.embedded.results.terms() != []


def test_empty_and_hopeless_outputs_break_no_query(postgres, tmp_path):
    url = new_database(postgres)
    with closing(samples.Stream(tmp_path / "log", url)) as stream, reader(url) as connection:
        stream.publish()
        assert Opened(connection, "/d/keepup").answers()["BLEU"] == []
        stream.publish(
            samples.scored(0, "a b c d " * 1000, "a b c d", ""), samples.scored(200, "a", "", "")
        )
        found = Opened(connection, "/d/keepup").answers()
    assert [row["Adapted"] for row in found["BLEU"]] == [0, 0]
    assert [row["Frozen"] for row in found["chrF"]] == [0, 0]


def test_each_committed_alert_fires_when_it_should_and_no_sooner(postgres, tmp_path):
    (group,) = yaml.safe_load((provision.FOLDER / "alerting/keepup.yml").read_text())["groups"]

    def fires(rule):
        query, threshold = (step["model"] for step in rule["data"])
        ((label, value),) = connection.execute(query["rawSql"])  # one number, and labels
        assert (label, type(value)) == ("s", float)
        return value > threshold["conditions"][0]["evaluator"]["params"][0]

    def firing():
        return {rule["uid"].removeprefix("keepup-") for rule in group["rules"] if fires(rule)}

    url = new_database(postgres)
    with closing(samples.Stream(tmp_path / "log", url)) as stream, reader(url) as connection:
        troubles.tell(stream, firing)


def test_the_first_releases_rows_are_upgraded_whole_by_a_reader(recorded, postgres):
    with closing(samples.Stream(recorded.run / "log.sqlite", new_database(postgres), "toy")) as old:
        samples.as_first_released(old.engine, recorded.embedded.engine)
        samples.check_upgraded(old.answers(), recorded.replayed.answers())
        assert database.revision(old.engine) == database.REVISION
