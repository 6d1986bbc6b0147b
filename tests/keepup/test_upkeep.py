"""Finding, unlearning, erasing, backing up, and changing settings."""

import json
import shutil
import signal
from functools import partial

import pytest

from keepup.run.folder import Run
from streams.segments import FLUSH, as_entry
from tests.server.servers import app_on
from tests.support import secrets, toy
from tests.support.commands import attempt, die_at, keepup, outputs, result, status

QUIET = "--set=dashboard.enabled=false"


@pytest.fixture(scope="module")
def learned(tmp_path_factory, toy_options):
    folder = tmp_path_factory.mktemp("upkeep")
    options = [*toy_options, "--stage", 50, "--set=gate.fewest=5", "--set=keep_versions=5", QUIET]
    keepup("replay", secrets.stream(folder / "a.jsonl"), "--run", folder / "run", *options)
    return folder / "run"


@pytest.fixture
def run(learned, tmp_path):
    return shutil.copytree(learned, tmp_path / "run")


def found(run, *options):
    return [json.loads(line) for line in keepup("find", "--run", run, *options).splitlines()]


def history(run):
    return json.loads(keepup("history", "--run", run, "--json"))


def rebuilt(run):
    for place in (run / "checkpoints", *run.glob("[mkr]*.sqlite*")):
        shutil.rmtree(place) if place.is_dir() else place.unlink()
    keepup("replay", "--run", run)
    return status(run)["weights_sha256"]


def test_a_run_and_its_exports_are_private(learned, tmp_path):
    keepup("export", "--run", learned, "--tmx", tmp_path / "a.tmx")
    files = [learned, *learned.rglob("*"), tmp_path / "a.tmx"]
    assert [file for file in files if file.stat().st_mode & 0o077] == []
    assert "MB on disk" in keepup("status", "--run", learned)


def test_find_by_text_author_and_day(learned):
    assert [row["id"] for row in found(learned, "ZORBLAXE lit")] == ["s", "twin"]
    assert len(found(learned, "--author", "A")) == 150
    assert found(learned, "--until", "2001-01-01") == []


def test_an_author_is_unlearned_and_the_others_work_stays(run):
    before, preview = status(run), keepup("retract", "--run", run, "--author", "b")
    assert "2 would be retracted" in preview and "back to version 1" in preview
    assert status(run)["pairs"] == before["pairs"]
    keepup("retract", "--run", run, "--author", "b", "--yes")
    after = status(run)
    assert after["pairs"] == 150 and after["scores"] == before["scores"]
    assert after["kept_versions"] == [0, 1, before["version"] + 1, before["version"] + 2]
    kinds = [(row["kind"], bool(row["by"])) for row in history(run)[-4:]]
    assert kinds == [("retracted", True)] * 2 + [("unlearned", True), ("promoted", False)]
    keepup("report", run, "--out", run.parent / "out" / "report.html")
    keepup("export", "--run", run, "--outputs", run.parent / "out" / "outputs.jsonl")
    assert secrets.traces(run.parent / "out") == []
    assert rebuilt(run) == after["weights_sha256"] != before["weights_sha256"]


def test_clean_weights_serve_before_the_trainer_gets_there(run):
    source, target = toy.pairs(150)[-1]
    with app_on(run) as client:
        a, b = client.get("/v1/authors").json()["authors"]
        assert (a["sentences"], b["sentences"], b["words"]) == (150, 2, 14) and a["words_saved"] > 0
        assert client.post("/v1/retract", json={"author": "b"}).json()["weights"] == 1
        answer = client.post("/v1/translate", json={"texts": [source]}).json()
        assert (answer["version"], answer["translations"]) == (1, [target])
        assert client.post("/v1/rollback", json={"to": 2}).status_code == 400


@pytest.mark.parametrize("killed_at", [None, "_blank_rows", "_remove_traces"])
def test_an_erased_text_is_nowhere_and_the_weights_are_a_rebuilds(run, killed_at):
    with app_on(run) as client:
        (lent,) = client.translate(secrets.SOURCE)
        client.teach("green vote", "vert scrutin", shown=lent)
    with Run(run, {}).log() as log:
        log.append(
            "segments", [(None, json.dumps({"source": secrets.SOURCE}).encode()), as_entry(FLUSH)]
        )
    keepup("replay", "--run", run)
    before, others = status(run), [row for row in found(run) if row.get("author") != "b"]
    assert {"log.sqlite", "memory.sqlite", "results.sqlite", "shown.sqlite"} <= {
        name.removesuffix("-wal") for name in secrets.traces(run)
    }
    assert "2 would be erased" in keepup("erase", "s", "--run", run)
    if killed_at:
        kill = partial(die_at, "keepup.run.erasure", killed_at)
        assert attempt("erase", "s", "--run", run, "--yes", before=kill).code == -signal.SIGKILL
        assert "under way" in attempt("backup", "--run", run, "--out", run.parent / "b").refusal()
    assert "can't reach: backups" in keepup("erase", "s", "--run", run, "--yes")
    assert secrets.traces(run) == []
    keepup("replay", "--run", run)
    after = status(run)
    assert found(run) == others and after["scores"] == before["scores"]
    assert len(outputs(run)) == len(others)
    if not killed_at:
        assert rebuilt(run) == after["weights_sha256"] != before["weights_sha256"]
        assert found(run) == others
    assert secrets.traces(run) == []


def test_an_erased_import_is_not_imported_again(run, tmp_path):
    (file := tmp_path / "old.tsv").write_text(
        "en\tfr\nplugh vote. The bill is red.\txyzzy. Le projet est rouge.\n"
    )
    keepup("import", file, "--run", run)
    keepup("erase", found(run, "plugh")[0]["id"], "--run", run, "--yes")
    assert "imported 0" in keepup("import", file, "--run", run)
    assert not any(b"plugh" in each.read_bytes() for each in run.glob("*.sqlite*"))


def test_a_backup_of_a_serving_run_has_every_acknowledged_edit(run, tmp_path):
    copy = tmp_path / "copy"
    with app_on(run) as client:
        client.teach("storm", "grain")
        kill = partial(die_at, "keepup.run.backup", "copy_log")
        assert (
            attempt("backup", "--run", run, "--out", copy, before=kill).code and not copy.exists()
        )
        keepup("backup", "--run", run, "--out", copy)
    assert "there already" in attempt("backup", "--run", run, "--out", copy).refusal()
    assert result(copy) == result(run)
    assert keepup("translate", "--run", copy, stdin="storm\n") == "grain\n"


def test_settings_change_by_an_event_that_a_rebuild_repeats(toy_options, tmp_path):
    run, pairs = tmp_path / "run", toy.pairs(100)

    def replay(count, *options):
        file = toy.write(tmp_path / "a.tsv", pairs[:count])
        keepup("replay", file, "--run", run, QUIET, *options)

    replay(20, *toy_options, "--strategy", "frozen")
    assert "keepup configure" in attempt("replay", "--run", run, "--stage", 10).refusal()
    assert "only these" in attempt("configure", "--run", run, "--set", "seed=1").refusal()
    assert (
        "decoding.beam" in attempt("configure", "--run", run, "--set", "decoding.beam=0").refusal()
    )
    keepup("configure", "--run", run, "--strategy", "stages", "--stage", 10)
    replay(60, "--strategy", "frozen")  # the command that it began with still resumes it
    assert [status(run)[key] for key in ("strategy", "stage", "stages")] == ["stages", 10, 5]
    keepup("configure", "--run", run, "--strategy", "hybrid", "--set", "decoding.beam=2")
    assert keepup("translate", "--run", run, stdin=pairs[0][0]).strip() == pairs[0][1]
    replay(80)
    keepup("configure", "--run", run, "--strategy", "online")
    replay(100)
    assert [row["kind"] for row in history(run)].count("reconfigured") == 3
    expected = result(run)
    rebuilt(run)
    assert result(run) == expected


def test_versions_thin_out_with_age(run):
    file = min(run.glob("checkpoints/*/state.json"))
    state = json.loads(file.read_text())
    state["progress"]["wall_time"] = "2020-01-01T00:00:00Z"
    file.write_text(json.dumps(state))
    checkpoints = Run(run, {"keep_versions": 1}).checkpoints
    checkpoints.prune([])
    assert 1 in checkpoints.versions() and 2 not in checkpoints.versions()
