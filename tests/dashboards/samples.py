"""Results to look at: a real run of the toy model, and logs that are written by hand."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from alembic import command
from alembic.config import Config
from sacrebleu.metrics import BLEU, CHRF, TER
from sqlalchemy import inspect, select

from consumers.recorder import database, tables
from consumers.recorder.consumer import Recorder
from consumers.recorder.queries import Results
from dashboards.page import answers
from dashboards.panels import DECISION_COLOURS
from streams.evaluations import Decision, Scored, SetAside, TermUse
from streams.sqlite_log import SqliteLog
from tests.support import toy
from tests.support.commands import keepup, outputs
from trainer.metrics.scoring import Scorer

START = datetime(1998, 2, 2, 10, tzinfo=UTC)
SCRIPT = "</script><script>window.broken = 1</script><img src=x onerror='window.broken = 1'>"
FORMULA = '=HYPERLINK("#A1", "the storm")'
TERM = "l'<b>orage</b>"
METRICS = {"BLEU": BLEU(force=True), "chrF": CHRF(), "TER": TER()}
_SCORER = Scorer()


def sacre(metric, rows, side="output"):
    references = [[row["target"] for row in rows]]
    return METRICS[metric].corpus_score([row[side] for row in rows], references).score


def gain(rows):
    return sacre("BLEU", rows) - sacre("BLEU", rows, "baseline")


def scored(position, target="a b c d e", output="a b c d e", baseline="a b c d x", **fields):
    fields = {
        "repeat": False,
        "revises": None,
        "time": START + timedelta(minutes=position),
    } | fields
    counts, baseline_counts = _SCORER.count_each([(output, target), (baseline, target)])
    return Scored(
        position=position, id=str(position), stage=position // 50 + 1, version=0, source="source",
        target=target, output=output, baseline=baseline, counts=counts,
        baseline_counts=baseline_counts, **fields,
    )  # fmt: skip


def use(position, stage, flags, term="storm"):
    """`flags` has t, o or b for each of target, output and baseline that has the translation."""
    found = {f"in_{name}": name[0] in flags for name in ("target", "output", "baseline")}
    place = {"position": position, "stage": stage, "time": START, "repeat": False}
    return TermUse(term=term, wanted="verglas", **place, **found)


def decision(position, kind, reason="because", version=1):
    losses = {f"{model}_loss": 1.5 for model in ("candidate", "incumbent", "base")}
    place = {"position": position, "stage": position // 50, "time": START + timedelta(days=1)}
    return Decision(kind=kind, version=version, reason=reason, sentences=20, **place, **losses)


class Stream:
    def __init__(self, log_file, place, name="s"):
        self.log, self.engine = SqliteLog(log_file), database.connect(place)
        self.name, self.results = name, Results(self.engine, name)

    def publish(self, *events):
        self.log.append("evaluations", [(None, e.model_dump_json().encode()) for e in events])
        Recorder(self.log, self.engine, self.name).catch_up()

    def page(self):
        (run,) = answers.document({self.name: self.results})["runs"]
        return run

    def answers(self):
        return {p["title"]: p["rows"] for s in self.page()["sections"] for p in s["panels"]}

    def close(self):
        self.log.close()
        self.engine.dispose()


def real_run(folder, toy_options):
    """Of 1998, in stages of 50. Terms, decisions and one shown text are added to its log."""
    pairs = toy.pairs(290)
    pairs += [*pairs[:8], (FORMULA, "+ le verglas;=1"), (SCRIPT, SCRIPT)]
    test = toy.write(folder / "old.tsv", toy.pairs(30, toy.OLD, seed=1))
    run = folder / "toy"
    options = ["--strategy", "stages", "--stage", 50, "--test", f"old={test}", *toy_options]
    stream = toy.write(folder / "stream.tsv", pairs)
    keepup("replay", stream, "--run", run, "--set", "test_every=100", *options)
    with closing(Stream(run / "log.sqlite", run / "results.sqlite", "toy")) as stream:
        records = stream.log.scan("evaluations", 0, stream.log.end("evaluations"))
        events = [json.loads(record.value) for record in records]
        first = Scored(**next(event for event in events if event["type"] == "scored"))
        stream.publish(
            first.model_copy(update={"shown": "le", "shown_edits": 2}),
            *(use(p, p // 50 + 1, "to" if p > 100 else "t", TERM) for p in range(0, 300, 20)),
            *(decision(50 * n, kind, SCRIPT) for n, kind in enumerate(DECISION_COLOURS, 1)),
            SetAside(position=7, reason="its lengths differ", excerpt=SCRIPT),
        )
    return run


def check_against_sacrebleu(run, found):
    """`found` has each panel's rows, by title."""
    rows, sources = outputs(run), set()
    for row in rows:
        row["repeat"] = row["source"] in sources
        sources.add(row["source"])
    new, repeats = ([row for row in rows if row["repeat"] is flag] for flag in (False, True))
    assert found["Gain over frozen"][0]["Gain"] == pytest.approx(gain(rows))
    assert found["On new sentences"][0]["Gain"] == pytest.approx(gain(new))
    assert found["Gain over frozen"][0]["Low"] > 0
    assert found["Sentences learned"][0]["Learned"] == 300
    assert found["Serving version"][0]["Version"] == 6
    assert found["Lag"][0]["Waiting"] == 0
    for metric in METRICS:
        assert [point["Sentences"] for point in found[metric]] == list(range(20, 301, 20))
        for point in found[metric]:
            window = rows[point["Sentences"] - 20 : point["Sentences"]]
            assert point["Adapted"] == pytest.approx(sacre(metric, window))
            assert point["Frozen"] == pytest.approx(sacre(metric, window, "baseline"))
        for line, part in zip(found["Scores so far"], (rows, new, repeats), strict=True):
            assert (line["Sentences"], line[metric]) == pytest.approx(
                (len(part), sacre(metric, part))
            )
    stages = [gain(rows[start : start + 50]) for start in range(0, 300, 50)]
    assert [row["Gain"] for row in found["Gain per stage"]] == pytest.approx(stages)
    so_far = found["New sentences and repeats"]
    assert so_far[4]["New"] == pytest.approx(gain([row for row in rows[:100] if not row["repeat"]]))
    assert (so_far[-1]["New"], so_far[-1]["Repeats"]) == pytest.approx((gain(new), gain(repeats)))
    tested, before = (outputs(run, "--test", "old", "--version", version) for version in (6, 4))
    changed = [
        {"output": now["output"], "target": then["output"]}
        for now, then in zip(tested, before, strict=True)
        if now["output"] != then["output"]
    ]
    assert [row["Version"] for row in found["old: BLEU"]] == [0, 2, 4, 6]
    assert found["old: BLEU"][-1]["Adapted"] == pytest.approx(sacre("BLEU", tested))
    assert found["old: BLEU"][-1]["Base"] == pytest.approx(sacre("BLEU", tested, "baseline"))
    assert found["Worst test set"][0]["Change"] == pytest.approx(gain(tested))
    assert found["old: lines changed"][-1]["Lines"] == len(changed) > 0
    likeness = found["old: likeness of changed lines"][-1]["BLEU"]
    assert likeness == pytest.approx(sacre("BLEU", changed))
    assert found["Editing effort"][0]["Edits"] == pytest.approx(
        200 / len(rows[0]["target"].split())
    )

    def edits(row, side):
        return METRICS["TER"].sentence_score(row[side], [row["target"]]).num_edits

    saved = sorted(edits(row, "baseline") - edits(row, "output") for row in new)
    assert [row["Edits saved"] for row in found["Largest wins"]] == saved[:-6:-1]
    assert [row["Edits saved"] for row in found["Largest losses"]] == [
        n for n in saved[:5] if n < 0
    ]
    assert [row["Position"] for row in found["Recent sentences"]] == [299, 298, 297, 296, 295]


def as_first_released(engine, source):
    """Fills an empty database with what the first release would have kept of another."""
    settings = Config()
    settings.set_main_option("script_location", "consumers.recorder:migrations")
    with engine.begin() as connection, source.connect() as reader:
        settings.attributes["connection"] = connection
        command.upgrade(settings, "0001")
        for name in set(inspect(connection).get_table_names()) - {"keepup_version"}:
            table = tables.metadata.tables[name]
            columns = [table.c[column["name"]] for column in inspect(connection).get_columns(name)]
            connection.execute(table.insert(), reader.execute(select(*columns)).mappings().all())


def check_upgraded(upgraded, recorded):
    """All that the first release kept gives the same answers as if it were recorded today."""
    later = ("Editing effort", "Terms", f"{TERM}: uses by stage", "Loss at the gate", "Decisions")
    titles = recorded.keys() - {*later, "Memory"}
    assert {title: upgraded[title] for title in titles} == {
        title: recorded[title] for title in titles
    }
