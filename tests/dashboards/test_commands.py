"""The page's port, the report's files and the metrics, without a browser."""

import csv
import shutil
import socket

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.dashboards import samples
from tests.support.commands import attempt, keepup, result, status, until


def metrics(address):
    families = text_string_to_metric_families(httpx.get(address).text)
    return {sample.name: sample.value for family in families for sample in family.samples}


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_a_replay_is_the_same_with_a_page_on_a_busy_port_or_with_none(
    toy_options, toy_file, tmp_path, taken_port
):
    command = ["replay", toy_file, "--strategy", "stages", "--stage", 70, *toy_options, "--set"]
    settings = {
        "busy": f"dashboard.port={taken_port}",
        "off": "dashboard.enabled=false",
        "barred": "web.host=0.0.0.0",
    }
    said = {name: attempt(*command, s, "--run", tmp_path / name) for name, s in settings.items()}
    assert [ended.code for ended in said.values()] == [0, 0, 0]
    assert "watch it at http://127.0.0.1:" in said["busy"].err
    assert f":{taken_port}/" not in said["busy"].err
    assert "watch it" not in said["off"].err
    assert "no live page: web.host" in said["barred"].err
    assert result(tmp_path / "busy") == result(tmp_path / "off")


def test_dashboard_refuses_a_taken_port_a_bare_folder_and_the_open_network(
    real_run, tmp_path, taken_port
):
    def refusal(*arguments):
        return attempt("dashboard", "--run", *arguments).refusal()

    assert f"port {taken_port}" in refusal(real_run, "--port", taken_port)
    assert "not a run folder" in refusal(tmp_path)
    assert "needs a token" in refusal(real_run, "--set", "web.host=0.0.0.0")


def test_with_a_token_nothing_is_shown_without_it(real_run, started):
    env = {"KEEPUP_WEB__TOKEN": "hunter2"}
    process, address = started("dashboard", "--run", real_run, "--port", 0, env=env)
    root = address.partition("/dashboard")[0]
    for path in ("/dashboard", "/dashboard/data", "/dashboard/numbers.csv", "/metrics"):
        assert httpx.get(root + path).status_code == 401
        assert httpx.get(root + path, params={"token": "hunter2"}).status_code == 200
    assert "hunter2" not in process.err


def test_the_pages_metrics_are_the_runs(real_run, started):
    _, address = started("dashboard", "--run", real_run, "--port", 0)
    found = metrics(address.replace("/dashboard", "/metrics"))
    assert found["keepup_gain_bleu"] == pytest.approx(status(real_run)["scores"]["gain"])
    wanted = {"learned_sentences": 300, "version": 6, "lag_sentences": 0, "alert_silence": 0}
    assert {name: found[f"keepup_{name}"] for name in wanted} == wanted
    assert httpx.get(f"{address}/page.html").status_code == 404


def test_each_role_has_metrics_and_the_recorder_sees_a_missing_trainer(
    toy_options, toy_file, tmp_path, started
):
    options = ["--run", tmp_path / "run", "--metrics-port", 0]
    cutting = ["--strategy", "frozen", "--stage", 50]
    keepup("produce", toy_file, "--pair", "en-fr", *options[:2])
    _, cutter = started("cut", *options, *cutting)
    _, recorder = started("record", *options)
    until(lambda: metrics(cutter)["keepup_segments_position"] == 131)
    until(lambda: metrics(recorder)["keepup_lag_sentences"] == 130)
    _, trainer = started("train", *options, *cutting, *toy_options)
    until(lambda: metrics(trainer)["keepup_learned_sentences"] == 130)
    until(lambda: metrics(recorder)["keepup_lag_sentences"] == 0)


def test_the_reports_numbers_keep_formulas_as_text(real_run, tmp_path):
    other = shutil.copytree(real_run, tmp_path / "b" / "toy")
    for _ in range(2):  # its own numbers may be replaced
        keepup("report", real_run, "--run", other, "--out", tmp_path / "new" / "r.html")
    with (tmp_path / "new" / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    texts = [cell for row in rows for cell in row.values() if isinstance(cell, str)]
    assert {f"'{samples.FORMULA}", "'+ le verglas;'=1"} <= set(texts)
    assert not [text for text in texts if text.startswith(("=", "+", "-", "@"))]
    gains = {r["run"]: r["value"] for r in rows if (r["panel"], r["column"]) == ("Runs", "Gain")}
    assert list(gains.values()) == pytest.approx([status(real_run)["scores"]["gain"]] * 2)
    (forgotten, _) = [r["value"] for r in rows if r["column"] == "Worst test set"]
    assert forgotten < 0  # and still a number


def test_a_report_overwrites_no_data_and_needs_results(real_run, tmp_path, toy_file):
    data = tmp_path / "corpus.csv"
    data.write_text("en,fr\n")
    for name, cause in (("corpus.html", "would be lost"), ("corpus.csv", "name an .html file")):
        assert cause in attempt("report", real_run, "--out", tmp_path / name).refusal()
    assert data.read_text() == "en,fr\n"
    keepup("produce", toy_file, "--pair", "en-fr", "--run", tmp_path / "run")
    ended = attempt("report", tmp_path / "run", "--out", tmp_path / "r.html")
    assert "no results are recorded yet" in ended.refusal()
