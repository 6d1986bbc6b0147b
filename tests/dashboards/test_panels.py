"""The panels' numbers, on SQLite. tests/deployment/test_panels.py has them on PostgreSQL."""

import json
import random
from contextlib import closing
from datetime import timedelta

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import text

from consumers.recorder import database, tables
from dashboards import sql
from dashboards.alerts import ALERTS
from dashboards.page import differences
from streams.evaluations import HeldOutLine, HeldOutReport, Progress, now
from tests.dashboards import samples, troubles
from tests.dashboards.samples import decision, scored, use
from tests.support import toy
from tests.support.commands import keepup, outputs
from trainer.metrics.scoring import Scorer, total
from trainer.text.checks import figure_errors

_words = st.lists(st.sampled_from(["a", "bb", "cde", "f"]), max_size=7).map(" ".join)


def test_a_real_runs_panels_agree_with_sacrebleu(real_run):
    files = (real_run / "log.sqlite", real_run / "results.sqlite")
    with closing(samples.Stream(*files, "toy")) as stream:
        samples.check_against_sacrebleu(real_run, stream.answers())


def test_wrong_figures_are_counted_on_what_was_served(toy_options, toy_file, tmp_path):
    run, edit = tmp_path / "s", {"source": "vote 12", "target": "scrutin 12"}
    keepup("replay", toy_file, "--run", run, *toy_options, "--strategy=frozen", "--limit=1")
    events = [edit | {"served": output} for output in ("scrutin 21", "scrutin", "scrutin 12")]
    with closing(samples.Stream(run / "log.sqlite", run / "results.sqlite")) as stream:
        values = [json.dumps(event).encode() for event in [*events, {"type": "flush"}]]
        stream.log.append("segments", [(None, value) for value in values])
        keepup("replay", "--run", run)
        rows = [list(row.values()) for row in stream.answers()["Wrong figures"]]
    baseline = outputs(run)[-1]["baseline"]
    frozen = [3 * error for error in figure_errors(*edit.values(), baseline)]
    assert rows == [["A figure added", 1, frozen[0]], ["A figure missing", 2, frozen[1]]]


def test_a_hybrid_runs_own_terms_decisions_and_edits_reach_the_panels(toy_options, tmp_path):
    edits = [{"source": s, "target": t, "shown": f"x {t}"} for s, t in toy.pairs(50, seed=1)]
    file = toy.write(tmp_path / "stream.tsv", toy.pairs(50))
    terms, run = tmp_path / "terms.tsv", tmp_path / "s"
    terms.write_text("en\tfr\nstorm\tverglas\n")
    options = ["--strategy", "hybrid", "--stage", 50, "--set", "gate.fewest=5", *toy_options]
    keepup("replay", file, "--run", run, "--terms", terms, *options)
    with closing(samples.Stream(run / "log.sqlite", run / "results.sqlite")) as stream:
        stream.log.append("segments", [(None, json.dumps(edit).encode()) for edit in edits])
        keepup("rollback", "--run", run, "--to", 0)
        keepup("replay", "--run", run)
        found, marks = stream.answers(), stream.page()["decisions"]
    uses = [row for row in outputs(run) if "storm" in row["source"]]
    right = ["verglas" in row["output"].split() for row in uses]
    (term,) = found["Terms"]
    assert (term["Uses"], term["Uses until right"]) == (len(right), right.index(True))
    assert term["Adapted %"] == pytest.approx(100 * sum(right) / len(right))
    assert [row["Stage"] for row in found["Loss at the gate"]] == [1, 2]
    assert (len(marks), marks[0]["Decision"]) == (3, "rolled_back")
    assert found["Serving version"] == [{"Version": 0, "Strategy": "hybrid"}]
    words = sum(len(edit["target"].split()) for edit in edits[:9])  # positions 51 to 59
    efforts = [row["Edits"] for row in found["Editing effort"][:3]]
    assert efforts == [None, None, pytest.approx(100 * 9 / words)]


@settings(max_examples=120)
@given(st.lists(st.tuples(_words, _words.filter(bool)), min_size=1, max_size=3))
def test_scores_in_sql_are_sacrebleus_even_when_little_matches(pairs):
    counts = total(Scorer().count_each(pairs))
    row = ", ".join(f"{n}.0 AS {name}" for n, name in zip(counts, tables.COUNTS, strict=True))
    rows = [{"output": output, "target": target} for output, target in pairs]
    with database.connect("sqlite://").connect() as connection:
        for metric, score in sql.SCORES.items():
            found = connection.exec_driver_sql(f"SELECT {score('')} FROM (SELECT {row})").scalar()
            assert found == pytest.approx(samples.sacre(metric, rows))


def test_the_interval_is_as_wide_as_a_paired_bootstrap_over_windows(stream):
    chooser, words = random.Random(0), ["a", "b", "c", "d", "e", "f", "g", "h"]

    def spoiled(share):
        return " ".join("x" if chooser.random() < share else word for word in words)

    events = [scored(n, " ".join(words), spoiled(0.2), spoiled(0.25)) for n in range(500)]
    stream.publish(*events)
    found = stream.answers()
    (headline,), ends = found["Gain over frozen"], [row["Sentences"] for row in found["BLEU"]]
    counts = numpy.array([[event.counts, event.baseline_counts] for event in events])
    windows, scorer = numpy.add.reduceat(counts, [0, *ends[:-1]]), Scorer()
    draws = numpy.random.default_rng(0).integers(len(windows), size=(1000, len(windows)))
    gains = [
        scorer.scores(ours)["bleu"] - scorer.scores(frozen)["bleu"]
        for ours, frozen in windows[draws].sum(1).tolist()
    ]
    low, high = numpy.percentile(gains, [2.5, 97.5])
    assert high - low <= headline["High"] - headline["Low"] <= 1.2 * (high - low)
    assert low < headline["Gain"] < high


def test_a_short_stream_gets_a_gain_but_no_interval(stream):
    stream.publish(*map(scored, range(30)))
    (headline,) = stream.answers()["Gain over frozen"]
    assert (headline["Gain"] > 0, headline["Low"], headline["High"]) == (True, None, None)


@pytest.mark.parametrize("last", [0, 9, 61, 3999, 4000, 45_001, 3_840_000])
def test_windows_cover_every_sentence_once_however_long_the_stream(stream, last):
    positions = sorted({*range(0, last, last // 90 + 1), last})
    stream.publish(*map(scored, positions))
    with stream.engine.connect() as connection:
        query = sql.for_dialect(sql.by_window(["segments"], {"n": "segments"}), "sqlite")
        windows = connection.execute(text(query), {"stream": "s"}).all()
    assert sum(window.n for window in windows) == len(positions)
    assert (windows[-1].Sentences, len(windows) <= sql.WINDOWS + 1) == (last + 1, True)


def test_events_that_come_again_count_once_and_the_later_wins(stream):
    events = [*map(scored, range(125)), use(3, 1, "to"), use(60, 2, "t"), decision(50, "refused")]
    stream.publish(*events)
    once = stream.answers()
    stream.publish(*events[70:], *events)
    assert stream.answers() == once
    stream.publish(scored(3, output="x"), use(3, 1, "t"))
    assert stream.answers()["Scores so far"][0]["TER"] == pytest.approx(100 / 125)
    assert stream.results.terms()[0]["exposures"] is None


def test_terms_are_tabled_as_in_the_paper(stream):
    late = [(1, "t"), (1, "t"), (3, ""), (4, "t"), (4, "to"), (4, "t"), (6, "tob"), (7, "to")]
    for position, (stage, flags) in enumerate(late):  # one at a time, as sentence updates give them
        stream.publish(use(position, stage, flags))
    stream.publish(use(1, 1, "tob", "known"), use(2, 3, "t", "never"), use(3, 4, "t", "never"))
    keys = "term occurrences consistency baseline_accuracy accuracy exposures exposure_stages"
    assert [[row[key] for key in keys.split()] for row in stream.results.terms()] == [
        ["storm", 8, 87.5, 12.5, 37.5, 4, 2],
        ["never", 2, 100, 0, 0, None, None],
        ["known", 1, 100, 100, 100, 0, 0],
    ]
    bubbles = stream.answers()["storm: uses by stage"]
    assert bubbles[2] == {"Stage": 4, "Uses": 3, "Reference": 3, "Frozen": 0, "Adapted": 1}


def test_decisions_come_in_stream_order(stream):
    stream.publish(decision(100, "refused"), decision(50, "promoted"), decision(100, "rolled_back"))
    kinds = [row["kind"] for row in stream.results.decisions()]
    assert kinds == ["promoted", "refused", "rolled_back"]


def test_after_a_roll_back_the_last_test_counts_and_not_the_highest_version(stream):
    for step, (version, gain) in enumerate([(0, 0), (9, -5), (4, -1)]):
        test = {"name": "news", "version": version}
        stream.publish(
            HeldOutLine(**test, line=1, source="s", target="t", output=f"by {version}"),
            HeldOutReport(
                **test, gain=gain, learned=step, wall_time=now() + timedelta(seconds=step),
                changed_lines=None, changed_bleu=None,
            ),
        )  # fmt: skip
    assert stream.answers()["Worst test set"] == [{"Change": -1, "Test": "news, version 4"}]
    assert [row["output"] for row in stream.results.test_outputs("news")] == ["by 4"]
    assert stream.page()["alerts"] == []


def test_a_model_that_was_never_tested_is_not_shown_as_unharmed(stream):
    unchanged = {"changed_lines": None, "changed_bleu": None}
    stream.publish(
        HeldOutReport(name="news", version=0, gain=0, learned=0, **unchanged), Progress()
    )
    assert stream.answers()["Worst test set"][0]["Change"] == 0
    stream.publish(Progress(version=3))
    assert stream.answers()["Worst test set"] == []


def test_a_superseded_sentence_is_not_shown(stream):
    stream.publish(scored(0), scored(1, revises=0, repeat=True))
    found = stream.answers()
    assert ([row["Position"] for row in found["Recent sentences"]], found["Largest wins"]) == (
        [1],
        [],
    )


def test_differences_mark_what_is_wrong_and_what_only_one_has_right():
    marks = differences.marked(
        "La tempête de verglas.", "La tempête de glace.", "Un orage de verglas."
    )
    assert [mark for _, mark in marks["Frozen"]] == ["won", "won", "", "wrong", ""]
    assert [mark for _, mark in marks["Adapted"]] == ["wrong", "wrong", "", "won", ""]
    assert "".join(word for word, _ in marks["Adapted"]) == "Un orage de verglas."
    assert differences.marked("冰暴", "", "冰雨")["Adapted"] == [("冰", "won"), ("雨", "wrong")]


def test_each_alert_fires_when_it_should_and_no_sooner(stream):
    names = {alert.title: alert.name for alert in ALERTS}
    troubles.tell(stream, lambda: {names[alert["title"]] for alert in stream.page()["alerts"]})
