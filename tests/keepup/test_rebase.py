"""`keepup rebase`: another base model under the same memory, glossary and history."""

import shutil

import pytest

from tests.server.servers import Server
from tests.support import toy
from tests.support.commands import attempt, keepup, outputs, result, status, until
from trainer import formats
from trainer.learning.updates import Updater
from trainer.settings import Stages

ASKED, OLD, NEW = "the house reads today", "le maison lit hui", "le chambre lit hui"
PAIRS = [pair for pair in toy.pairs(60, toy.OLD) if "house" not in pair[0]][:20]


@pytest.fixture(scope="module")
def better(toy_model, tmp_path_factory):
    """A model that knows the new words."""
    model, file = (
        formats.load(str(toy_model), ("en", "fr")),
        tmp_path_factory.mktemp("new") / "b.pt",
    )
    settings = Stages(learning_rate=2e-3, epochs=3, batch_tokens=200)
    Updater(model).learn_stage(toy.pairs(1000), settings)
    formats.opennmt.save(model, file)
    return file


def translated(run, *more):
    return keepup("translate", "--run", run, *more, stdin=f"{ASKED}\nred vote\n").splitlines()


@pytest.mark.parametrize("strategy", ["hybrid", "online"])
def test_it_is_a_version_like_any_other_and_a_rebuild_repeats_it(
    strategy, better, toy_options, tmp_path
):
    run, stream = tmp_path / "run", toy.write(tmp_path / "a.tsv", [*PAIRS, (ASKED + " red", "x")])
    options = [*toy_options, "--strategy", strategy, "--set=online.learning_rate=1e-5"]
    keepup("replay", stream, "--run", run, *options, "--limit", 20)
    before = status(run)["version"]
    assert translated(run)[0] == OLD
    assert "serves now" in keepup("rebase", "--run", run, "--model", better)
    assert (translated(run)[0], translated(run, "--version", before)[0]) == (NEW, OLD)
    assert f"rebased: on {better}" in keepup("history", "--run", run)
    keepup("export", "--run", run, "--opennmt", tmp_path / "out.pt")
    assert formats.load(str(tmp_path / "out.pt"), ("en", "fr")).translate([ASKED]) == [NEW]

    keepup("replay", stream, "--run", run, "--model", better)
    assert "chambre" in outputs(run)[-1]["baseline"]
    expected = result(run)
    shutil.rmtree(run / "checkpoints")
    keepup("replay", "--run", run)
    assert result(run) == expected
    keepup("rollback", "--run", run, "--to", 0)
    assert translated(run)[0] == OLD


def test_a_server_changes_over_with_its_memory_and_glossary(better, toy_options, tmp_path):
    run = tmp_path / "run"
    with Server("--run", run, *toy_options) as server:
        server.teach("red vote", "SCRUTIN ROUGE")
        terms = {"terms": [{"source": "green", "target": "rouge"}]}
        server.put("/v1/glossary", json=terms).raise_for_status()
        assert "no such file" in attempt("rebase", "--run", run, "--model", "no.pt").refusal()
        assert "once the trainer" in keepup("rebase", "--run", run, "--model", better)
        until(lambda: server.translate(ASKED) == [NEW])
        assert server.translate("red vote") == ["SCRUTIN ROUGE"]
        assert server.get("/v1/glossary").json() == terms
