"""The default strategy through the commands: history, roll-back, retraction and terms."""

import json
import shutil

import pytest

from keepup.run.folder import Run
from producers.files import read_rows
from tests.support import toy
from tests.support.commands import attempt, keepup, outputs, result, status

PAIRS = [*toy.pairs(150), ("today the storm", "MOT"), *toy.pairs(89, seed=1)]
PROBE = "".join(f"{source}\n" for source, _ in [*toy.pairs(15, seed=7), PAIRS[150]])


@pytest.fixture(scope="module")
def learned(tmp_path_factory, toy_options):
    """A run of two stages, and what it said after the first."""
    folder = tmp_path_factory.mktemp("hybrid")
    (folder / "terms.tsv").write_text("en\tfr\nstorm\tverglas|givre\nsmall house\tpetit chambre\n")
    stream = toy.write(folder / "stream.tsv", PAIRS, per_day=120)
    command = ["replay", stream, "--run", folder / "run", *toy_options, "--stage", 120]
    keepup(*command, "--limit", 120, "--terms", folder / "terms.tsv")
    early = keepup("translate", "--run", folder / "run", stdin=PROBE)
    keepup(*command)
    return folder / "run", early


@pytest.fixture
def run(learned, tmp_path):
    return shutil.copytree(learned[0], tmp_path / "run")


def translate(run, *options):
    return keepup("translate", "--run", run, *options, stdin=PROBE)


def history(run):
    return json.loads(keepup("history", "--run", run, "--json"))


def test_hybrid_is_the_default_and_gains(learned):
    now = status(learned[0])
    assert (now["strategy"], now["version"], now["learned"]) == ("hybrid", 2, len(PAIRS))
    assert now["new_scores"]["gain"] > 10
    assert now["second_uses"]["words"] > 0
    assert [row["kind"] for row in history(learned[0])] == ["promoted", "promoted"]
    assert "promoted: passed (" in keepup("history", "--run", learned[0])


def test_terms_are_counted_as_in_the_paper(learned):
    uses = [row for row in outputs(learned[0]) if "storm" in row["source"]]
    right = ["verglas" in row["output"].split() for row in uses]
    storm = status(learned[0])["terms"][0]
    assert (storm["term"], storm["occurrences"], storm["baseline_accuracy"]) == (
        "storm",
        len(uses),
        0,
    )
    assert storm["consistency"] == pytest.approx(100 - 100 / len(uses))
    assert storm["accuracy"] == pytest.approx(100 * sum(right) / len(uses))
    assert storm["exposures"] == right.index(True)


def test_a_rollback_translates_as_that_version_did_and_is_replayed(learned, run, toy_model):
    early, late = learned[1], translate(run)
    assert early != late
    assert translate(run, "--version", 1) == early
    keepup("rollback", "--run", run, "--to", 1)
    assert (translate(run), status(run)["version"]) == (early, 1)
    keepup("rollback", "--run", run, "--to", 0)
    frozen = keepup("translate", "--model", toy_model, "--pair", "en-fr", stdin=PROBE)
    assert translate(run) == frozen
    keepup("rollback", "--run", run, "--to", 2)
    assert translate(run) == late
    assert "0, 1, 2" in attempt("rollback", "--run", run, "--to", 9).refusal()

    keepup("rollback", "--run", run, "--to", 1)
    more = toy.write(run.parent / "more.tsv", PAIRS + toy.pairs(110, seed=2), per_day=120)
    keepup("replay", more, "--run", run)
    expected = result(run)
    assert expected["version"] == 3
    shutil.rmtree(run / "checkpoints")
    keepup("replay", "--run", run, "--set", "keep_versions=0")
    assert result(run) == expected


def test_a_retracted_segment_leaves_the_memory_at_once(run):
    assert translate(run).endswith("\nMOT\n")
    keepup("retract", "--run", run, outputs(run)[150]["id"], "--keep-weights")
    assert "MOT" not in translate(run)
    assert "MOT" not in translate(run, "--version", 2)
    assert keepup("export", "--run", run, "--tmx", "-").count("<tu ") == len(PAIRS) - 1
    assert history(run)[-1]["kind"] == "retracted"
    assert "'nobody'" in attempt("retract", "--run", run, "nobody").refusal()


def test_a_tmx_export_has_what_the_trainer_has_not_reached(run):
    revised, retracted, *kept = outputs(run)
    events = [
        {"id": revised["id"], "source": "the bill", "target": "le projet"},
        {"source": "the work", "target": "l'œuvre"},
        {"id": "regretted", "source": "a secret", "target": "un secret"},
        {"type": "retract", "id": "regretted"},
        {"type": "retract", "id": retracted["id"]},
    ]
    with Run(run, {}).log() as log:
        log.append("segments", [(None, json.dumps(event).encode()) for event in events])
    keepup("export", "--run", run, "--tmx", run / "memory.tmx")
    exported = read_rows([run / "memory.tmx"], ("en", "fr"))
    assert [row.target for row in exported] == [row["target"] for row in kept + events[:2]]


def test_a_tmx_export_lacks_what_was_rolled_back(run):
    keepup("rollback", "--run", run, "--to", 1)
    assert keepup("export", "--run", run, "--tmx", "-").count("<tu ") == 120


def test_two_tables_that_number_their_rows_alike_are_both_learned(toy_options, tmp_path):
    (tmp_path / "a.csv").write_text("id,en,fr\n1,red,rouge\n2,vote,scrutin\n")
    (tmp_path / "b.csv").write_text("id,en,fr\n1,green,vert\n2,vote,voix\n")
    keepup(
        "replay", tmp_path / "a.csv", tmp_path / "b.csv", "--run", tmp_path / "run", *toy_options
    )
    rows = outputs(tmp_path / "run")
    assert [row["target"] for row in rows] == ["rouge", "vert", "voix"]
    keepup("retract", "--run", tmp_path / "run", rows[1]["id"])
    assert [row["id"] for row in outputs(tmp_path / "run")] == ["1", "2"]
