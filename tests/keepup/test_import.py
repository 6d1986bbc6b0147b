"""`keepup import`: a memory that is indexed, and neither translated nor scored."""

import random

import pytest

from tests.server.servers import app_on
from tests.support import toy
from tests.support.commands import attempt, keepup, outputs, status

PAIRS = list(dict(toy.pairs(300)).items())
VOTE = "the small vote today"


def table(path, *rows, header="en\tfr"):
    path.write_text("".join(f"{line}\n" for line in (header, *map("\t".join, rows))), "utf-8")
    return path


def translated(run, *texts):
    return keepup("translate", "--run", run, stdin="\n".join(texts)).splitlines()


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def imported(run, toy_options):
    return lambda file, *more: keepup("import", file, "--run", run, *toy_options, *more)


def test_a_memory_serves_at_once_and_is_never_scored(tmp_path, run, imported, toy_translator):
    assert f"imported {len(PAIRS)} pairs" in imported(table(tmp_path / "a.tsv", *PAIRS))
    new = [pair for pair in toy.pairs(40, seed=9) if pair not in PAIRS]
    sources, targets = zip(PAIRS[0], *new, strict=True)
    ours, frozen = translated(run, *sources), toy_translator.translate(sources)
    assert ours[0] == targets[0]
    right, was_right = (sum(map(str.__eq__, each, targets, strict=True)) for each in (ours, frozen))
    assert right > was_right + 5

    keepup("replay", toy.write(tmp_path / "b.tsv", [PAIRS[1], new[0]]), "--run", run, "--stage", 9)
    now = status(run)
    assert (now["imported"], now["pairs"]) == (len(PAIRS), len(PAIRS) + 2)
    assert (now["segments"], now["learned"], now["scores"]["segments"]) == (2, 2, 2)
    assert now["new_scores"]["segments"] == 1
    assert outputs(run)[0]["output"] == PAIRS[1][1]


def test_a_second_import_adds_only_what_changed(tmp_path, run, imported):
    file, first, second = tmp_path / "a.tsv", (VOTE, "le scrutin"), (VOTE, "le vote")
    imported(table(file, first, *PAIRS[:5], PAIRS[0]))
    assert "imported 0 pairs; the other 7 were there" in imported(file)
    assert "imported 0 " in imported(table(tmp_path / "copy.tsv", *PAIRS[:5], PAIRS[0]))
    assert "imported 2 " in imported(table(file, PAIRS[5], *PAIRS[:5], PAIRS[0], second))
    assert "imported 1 " in imported(table(file, *PAIRS[:6], first))
    assert status(run)["pairs"] == 8
    assert translated(run, VOTE) == ["le scrutin"]


def test_dates_and_authors_are_kept_and_the_latest_date_wins(tmp_path, run, imported):
    rows = ("2019-05-01", "Desk 2", VOTE, "le scrutin"), ("2003-01-31", "Desk 1", VOTE, "le vote")
    imported(table(tmp_path / "a.tsv", *rows, header="date\tauthor\ten\tfr"))
    assert translated(run, VOTE) == ["le scrutin"]
    keepup("export", "--run", run, "--tmx", tmp_path / "all.tmx")
    assert all(text in (tmp_path / "all.tmx").read_text() for text in ('"20030131T', '"Desk 1"'))
    assert "imported 0 " in imported(tmp_path / "all.tmx")


def test_while_serving_it_displaces_no_edit_and_revives_nothing_retracted(tmp_path, run, imported):
    file = table(tmp_path / "a.tsv", ("x", "red vote", "ROUGE"), header="id\ten\tfr")
    imported(file)
    with app_on(run) as client:
        client.teach(VOTE, "le scrutin")
        imported(table(tmp_path / "b.tsv", (VOTE, "le vote"), ("green vote", "vert")))
        assert client.translate(VOTE, "green vote") == ["le scrutin", "vert"]
        assert client.health()["segments"] == 1
        keepup("retract", "x", "--run", run)
        assert "imported 0 " in imported(file)
        assert client.translate("red vote") != ["ROUGE"]


@pytest.mark.parametrize("wrong", [10, 100])
def test_misaligned_units_are_not_served(tmp_path, run, imported, wrong):
    """Some of a file, or all of it, is off by a line."""
    pairs = [pair for pair in toy.pairs(200, toy.OLD) if len(pair[0].split()) > 4][:101]
    shifted = [(pairs[at][0], pairs[at + (at < wrong)][1]) for at in range(100)]
    imported(table(tmp_path / "a.tsv", *shifted))
    served = translated(run, *(source for source, _ in shifted))
    same = [output == target for output, (_, target) in zip(served, shifted, strict=True)]
    assert sum(same[:wrong]) <= wrong // 10  # with 14 words, a neighbour may all but fit
    assert all(same[wrong:])


def test_a_model_that_cannot_tell_withholds_nothing(tmp_path, run, imported):
    words, chooser = list(toy.OLD.values()), random.Random(0)
    pairs = [(source, " ".join(chooser.sample(words, 5))) for source, _ in PAIRS[:30]]
    imported(table(tmp_path / "a.tsv", *pairs))
    assert translated(run, *(source for source, _ in pairs)) == [target for _, target in pairs]


def test_with_train_the_pairs_wait_for_stages(tmp_path, run, imported):
    assert "keepup replay" in imported(table(tmp_path / "a.tsv", *PAIRS), "--train")
    assert (status(run)["segments"], status(run)["learned"]) == (len(PAIRS), 0)
    keepup("replay", "--run", run)
    now = status(run)
    assert (now["learned"], now["scores"]["segments"]) == (len(PAIRS), 0)
    assert "promoted" in keepup("history", "--run", run)


def test_refusals_leave_nothing_behind(tmp_path, run, imported, toy_options):
    file = table(tmp_path / "a.tsv", *PAIRS[:2])
    for more, cause in (["--set=strategy=stages"], "no memory"), ([tmp_path / "no.tsv"], "no.tsv"):
        assert cause in attempt("import", file, *more, "--run", run, *toy_options).refusal()
    assert not run.exists()
    imported(file)
    assert "en-fr, not fr-en" in attempt("import", file, "--run", run, "--pair=fr-en").refusal()
